"""Seeded random models give the answers of ONNX Runtime with its optimisations turned off.

For a longer run, or to see one model again, name the seeds:

    MINI_INFER_SEEDS=0:20000 pytest tests/random_graphs
"""

import os
from collections import Counter

import onnx
import pytest
from peer_process import Peer, answers, difference, is_on_an_edge
from random_models import random_model
from support import cli, needs_gpu

import mini_infer

FIRST, LAST = map(int, os.environ.get("MINI_INFER_SEEDS", "0:300").split(":"))
BATCH = 100


@pytest.fixture(scope="module")
def peer():
    peer = Peer()
    yield peer
    peer.process.shutdown()


def open_sessions(path, device, with_plan_file):
    sessions = {
        "optimised": mini_infer.InferenceSession(path, device=device, threads=1),
        "plain": mini_infer.InferenceSession(path, device=device, threads=1, optimize=False),
    }
    if with_plan_file:
        cli("build", path, "-o", path.with_suffix(".plan"), device=device)
        sessions["from a plan file"] = mini_infer.InferenceSession(path.with_suffix(".plan"))
    return sessions


def compare(seed, device, path, peer, counts):
    """Yields a line for each wrong answer."""
    model, feeds = random_model(seed)
    onnx.save(model, path)
    counts["sets"] += len(feeds)
    known = [
        (index, expected)
        for index, expected in enumerate(peer.call(answers, model, feeds) or [])
        if expected is not None
    ]
    sessions = open_sessions(path, device, with_plan_file=seed % 10 == 0) if known else {}

    for index, expected in known:
        problems = {
            name: problem
            for name, session in sessions.items()
            if (problem := difference(session.run(None, feeds[index]), expected))
        }
        if not problems:
            counts["agreed"] += 1
        elif peer.call(is_on_an_edge, model, feeds[index]):
            counts["on an edge"] += 1
        else:
            yield f"seed {seed}, set {index}: {problems}"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("first", range(FIRST, LAST, BATCH))
def test_random_models(tmp_path, peer, device, first):
    counts, problems = Counter(), []
    for seed in range(first, min(first + BATCH, LAST)):
        try:
            problems += compare(seed, device, tmp_path / "model.onnx", peer, counts)
        except mini_infer.Error as error:
            problems.append(f"seed {seed}: {error}")

    assert not problems, "\n".join(problems)
    assert counts["agreed"] >= 0.85 * counts["sets"], counts
    assert counts["on an edge"] <= 0.02 * counts["sets"] + 1, counts
    print(counts)


def test_the_models_have_what_this_test_is_for():
    text = "".join(onnx.printer.to_text(random_model(seed)[0]) for seed in range(100))
    for op in ("If", "Loop", "Scan", "QuantizeLinear", "NonZero", "TopK", "SequenceInsert"):
        assert text.count(f"= {op} ") >= 5, op
