"""A session in long service: many threads, many shapes, and failures in between."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import SANITIZER, assert_close, ints, make_model, needs_gpu, node, randn

import mini_infer

THREADS = 8
RUNS_OF_A_THREAD = 500 if SANITIZER else 10_000
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


def open_session(model, **settings):
    return mini_infer.InferenceSession(model.SerializeToString(), **settings)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def small_network():
    nodes = [
        node("Conv", "x w", "a", pads=[1, 1, 1, 1]),
        node("Relu", "a", "b"),
        node("MaxPool", "b", "c", kernel_shape=[2, 2]),
        node("Reshape", "c rows", "d"),
        node("Transpose", "d", "e", perm=[0, 2, 1]),
        node("MatMul", "e m", "f"),
        node("Softmax", "f", "y"),
    ]
    constants = {"w": randn(8, 3, 3, 3) / 5, "rows": ints([0, 8, -1]), "m": randn(8, 5)}
    return make_model(nodes, {"x": ["n", 3, "h", "w"]}, constants=constants)


def test_eight_threads_get_the_answers_of_one_and_memory_stays_flat():
    # More shapes than a context keeps, so that what it has prepared comes and goes.
    shapes = [(n, 3, h, w) for n in (1, 2, 3) for h in range(2, 9) for w in range(2, 7)]
    feeds = [{"x": randn(*shape)} for shape in shapes]
    model = small_network()
    session = open_session(model)
    expected = [session.run(None, feed)[0] for feed in feeds]

    alone = open_session(model, threads=1)
    for feed, answer in zip(feeds, expected, strict=True):
        assert_close(answer, alone.run(None, feed)[0])

    def serve(seed):
        for pick in np.random.default_rng(seed).integers(len(feeds), size=RUNS_OF_A_THREAD // 5):
            assert np.array_equal(session.run(None, feeds[pick])[0], expected[pick])

    memory = []
    with ThreadPoolExecutor(THREADS) as pool:
        for first_seed in range(0, 5 * THREADS, THREADS):
            list(pool.map(serve, range(first_seed, first_seed + THREADS)))
            memory.append(resident_bytes())

    # A leak of 100 bytes a run would exceed this.
    assert SANITIZER or memory[-1] - memory[1] < 4 << 20

    session.release_memory()
    assert np.array_equal(session.run(None, feeds[0])[0], expected[0])


def test_memory_stays_flat_over_10000_shapes():
    session = open_session(small_network(), threads=1)
    shapes = [(n, 3, h, w) for n in range(1, 17) for h in range(2, 27) for w in range(2, 27)]
    pixels = randn(16 * 3 * 26 * 26)

    memory = []
    for part in np.array_split(np.random.default_rng(0).permutation(shapes), 5):
        for shape in part[: 100 if SANITIZER else None]:
            (y,) = session.run(None, {"x": pixels[: shape.prod()].reshape(shape)})
            assert y.shape == (shape[0], (shape[2] - 1) * (shape[3] - 1), 5)
        memory.append(resident_bytes())
    assert SANITIZER or memory[-1] - memory[1] < 2 << 20


INDEXED = {
    "Gather": (node("Gather", "x i", "y"), (1,)),
    "GatherElements": (node("GatherElements", "x i", "y"), (1, 4)),
    "GatherND": (node("GatherND", "x i", "y"), (1, 1)),
    "ScatterElements": (node("ScatterElements", "x i row", "y"), (1, 4)),
    "ScatterND": (node("ScatterND", "x i row", "y"), (1, 1)),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("op", INDEXED)
def test_it_runs_again_after_an_index_outside_the_data(op, device):
    step, shape = INDEXED[op]
    x, row = randn(3, 4), randn(1, 4)
    model = make_model(step, {"x": x, "i": (np.int64, shape)}, constants={"row": row})
    session = open_session(model, device=device, cpu_fallback="error")
    expected = x[2:] if op.startswith("Gather") else np.concatenate([x[:2], row])

    for index in (3, -4, 2**32, 2**63 - 1, -(2**63)):
        with pytest.raises(mini_infer.Error, match=rf"index {index}\b"):
            session.run(None, {"x": x, "i": np.full(shape, index)})
        assert_close(session.run(None, {"x": x, "i": np.full(shape, -1)})[0], expected)


@pytest.mark.parametrize("device", DEVICES)
def test_it_runs_again_after_running_out_of_memory(device):
    model = make_model(node("Expand", "x size", "y"), {"x": [1], "size": ints([0])})
    session = open_session(model, device=device)

    for _ in range(3):
        with pytest.raises(mini_infer.Error) as caught:
            session.run(None, {"x": [7], "size": [2**40]})
        assert caught.value.code == mini_infer.StatusCode.OUT_OF_MEMORY
        assert session.run(None, {"x": [7], "size": [2]})[0].tolist() == [7, 7]


def test_it_runs_again_after_a_plugins_error():
    nodes = [node("SplitToSequence", "x", "parts"), node("SequenceAt", "parts at", "y")]
    session = open_session(make_model(nodes, {"x": [2], "at": ints(0)}))
    with pytest.raises(mini_infer.Error, match="in the pack cpu_extra: the position 5"):
        session.run(None, {"x": [3, 4], "at": 5})
    assert session.run(None, {"x": [3, 4], "at": 1})[0].tolist() == [4]


def test_outputs_that_the_caller_collects_do_not_count_against_the_limit():
    session = open_session(make_model(node("Neg", "x", "y"), {"x": [1000]}), memory_limit=6000)
    results = [session.run(None, {"x": np.full(1000, n, np.float32)})[0] for n in range(20)]
    assert [result[-1] for result in results] == [-n for n in range(20)]
