"""Sessions in a process that forks, has many threads, or is short of addresses."""

import gc
import os
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from cpu_neighbours import (
    FEED,
    SEED,
    in_own_process,
    is_close,
    lookup_model,
    meanwhile,
    store,
    turns,
)
from support import ROOT, SANITIZER, ints, make_model, measures_memory, node
from support.control_flow import loop

import mini_infer


def reshaping_model():
    """Each new rank is planned during a run, and packs its weights then."""
    growing = loop(
        "turns _ x",
        "shaped",
        [node("Unsqueeze", "value first", "next")],
        "value",
        "next",
        first=ints([0]),
    )
    nodes = [growing, node("MatMul", "shaped w", "y")]
    inputs = {"x": [256], "turns": (np.int64, [])}
    return make_model(nodes, inputs, constants={"w": np.eye(256, dtype=np.float32)})


def run_at_rank(session, rank):
    x = np.arange(256, dtype=np.float32)
    (y,) = session.run(None, {"x": x, "turns": ints(rank - 1)})
    assert y.ndim == rank
    assert is_close(y, x)


def fork_and_wait(work):
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        status = 1
        try:
            work()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0, "the child failed or hung"


def fork_while_sessions_are_made(folder, form):
    dice = np.random.default_rng(SEED)
    model, answer = lookup_model(0)
    path, _ = store(model, Path(folder, "model"), form)

    # No session stays, so the packs are loaded and unloaded over and over.
    def use_a_new_session():
        assert is_close(mini_infer.InferenceSession(path, threads=2).run(None, FEED)[0], answer)

    with meanwhile(use_a_new_session):
        for _ in turns():
            time.sleep(dice.exponential(0.01))
            fork_and_wait(use_a_new_session)


def fork_while_runs_plan():
    dice = np.random.default_rng(SEED)
    session = mini_infer.InferenceSession(reshaping_model().SerializeToString(), threads=2)

    # More ranks than a session keeps plans for.
    def run_every_rank():
        for rank in range(1, 13):
            run_at_rank(session, rank)

    with meanwhile(run_every_rank, run_every_rank):
        for _ in turns():
            time.sleep(dice.exponential(0.005))
            fork_and_wait(run_every_rank)


forks_with_threads = pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer has locks of its own")


@forks_with_threads
@pytest.mark.parametrize("form", ["model", "plan"])
def test_a_child_makes_sessions_while_its_parent_does(tmp_path, form):
    in_own_process(fork_while_sessions_are_made, tmp_path, form)


@forks_with_threads
def test_a_child_uses_a_session_that_its_parent_was_planning_for():
    in_own_process(fork_while_runs_plan)


def make_run_and_drop_at_once(folder):
    (model, answer), (other, other_answer) = lookup_model(0), lookup_model(1)
    shared = mini_infer.InferenceSession(model.SerializeToString())
    reshaping = mini_infer.InferenceSession(reshaping_model().SerializeToString())
    paths = [store(other, Path(folder, form), form)[0] for form in ("external", "plan")]
    dice = np.random.default_rng(SEED)

    def run_shared():
        assert is_close(shared.run(None, FEED)[0], answer)

    def use_a_new_session():
        session = mini_infer.InferenceSession(dice.choice(paths), threads=int(dice.integers(1, 4)))
        assert is_close(session.run(None, FEED)[0], other_answer)

    with meanwhile(run_shared, run_shared, use_a_new_session, use_a_new_session):
        for turn in turns():
            run_at_rank(reshaping, 1 + turn % 12)
            gc.collect()


def test_threads_make_run_and_drop_sessions_at_once(tmp_path):
    in_own_process(make_run_and_drop_at_once, tmp_path)


def make_sessions_with_few_addresses():
    def use_lenet():
        session = mini_infer.InferenceSession(ROOT / "models/lenet5/lenet5.onnx", threads=2)
        session.run(None, {"input": np.ones((1, 1, 28, 28), np.float32)})
        return session

    sessions = [use_lenet()]
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + (400 << 20), resource.RLIM_INFINITY))
    resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))
    sessions += [use_lenet() for _ in range(100)]


@measures_memory
def test_a_small_session_takes_few_addresses_and_no_descriptor():
    in_own_process(make_sessions_with_few_addresses)
