"""A state carries outputs to the inputs of the next run, apart for each stream."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from support import PREFIX, assert_close, cli, ints, make_model, needs_gpu, node, randn

import mini_infer

TOY = {"device": "toy", "pack_dirs": [PREFIX / "examples/packs/toy_device"]}
DEVICES = [
    pytest.param({"device": "cpu"}, id="cpu"),
    pytest.param(TOY, id="toy"),
    pytest.param({"device": "cuda"}, id="cuda", marks=needs_gpu),
]


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


def session_of(model, **settings):
    return mini_infer.InferenceSession(model.SerializeToString(), **settings)


def recurrence(batch="batch", of_state="batch"):
    """hn = relu(h * 0.5 + x), and y = hn + hn."""
    nodes = [
        node("Mul", "h half", "faded"),
        node("Add", "faded x", "sum"),
        node("Relu", "sum", "hn"),
        node("Add", "hn hn", "y"),
    ]
    inputs = {"x": [batch, 3], "h": [of_state, 3]}
    return make_model(nodes, inputs, ["y", "hn"], constants={"half": np.float32(0.5)})


def step(h, x):
    return np.maximum(h * np.float32(0.5) + x, 0)


def history():
    """Two caches that grow, and a lookup that can fail after they have."""
    nodes = [
        node("Concat", "past.0 x", "present.0", axis=1),
        node("Neg", "x", "negated"),
        node("Concat", "past.1 negated", "present.1", axis=1),
        node("Gather", "present.0 index", "y", axis=1),
    ]
    inputs = {"x": ["batch", "new"], "index": (np.int64, [])}
    inputs |= {"past.0": ["batch", "length"], "past.1": ["batch", "length"]}
    return make_model(nodes, inputs, ["y", "present.0", "present.1"])


CACHES = {"present.*": "past.*"}


def test_interleaved_streams_do_not_mix(device):
    session = session_of(recurrence(), state={"hn": "h"}, **device)
    states = [session.create_state() for _ in range(5)]
    expected = [np.zeros((2, 3), np.float32) for _ in states]

    for stream in np.random.default_rng(0).integers(len(states), size=200):
        x = randn(2, 3)
        expected[stream] = step(expected[stream], x)
        (y,) = session.run(None, {"x": x}, state=states[stream])
        assert_close(y, 2 * expected[stream])


def test_threads_share_a_session_and_its_replicas(device):
    kind = device["device"]
    settings = {key: value for key, value in device.items() if key != "device"}
    session = session_of(recurrence(), state={"hn": "h"}, devices=[kind, kind], **settings)

    def stream(chunks):
        state, h = session.create_state(), 0
        for x in chunks:
            h = step(h, x)
            assert_close(session.run(None, {"x": x}, state=state)[0], 2 * h)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(stream, [randn(60, batch, 3) for batch in (1, 1, 2, 5)]))


def test_a_cache_starts_empty_and_grows(device):
    session = session_of(history(), state=CACHES, **device)
    state, seen = session.create_state(), np.zeros((2, 0), np.float32)
    assert list(state) == ["past.0", "past.1"]

    for length in [5, 1, 0, *[1] * 90, 7]:
        x = randn(2, length)
        seen = np.concatenate([seen, x], axis=1)
        (y,) = session.run(None, {"x": x, "index": ints(-1)}, state=state)
        np.testing.assert_array_equal(y, seen[:, -1])
    np.testing.assert_array_equal(state["past.0"], seen)
    np.testing.assert_array_equal(state["present.1"], -seen)


def test_it_is_reset_copied_read_and_set(device):
    session = session_of(recurrence(), state={"hn": "h"}, **device)
    state, x = session.create_state(), np.abs(randn(2, 3))
    assert state["h"].shape == (0, 3)

    session.run(None, {"x": x}, state=state)
    twin = copy.deepcopy(state)
    state["h"][:] = 99
    assert_close(session.run(["hn"], {"x": x}, state=state)[0], 1.5 * x)
    assert_close(twin["h"], x)

    given = np.full((2, 3), 8, np.float32)
    twin["h"] = given
    given[:] = 0
    assert_close(session.run(None, {"x": x}, state=twin)[0], 2 * (4 + x))

    state.reset()
    assert_close(session.run(None, {"x": x[:1]}, state=state)[0], 2 * x[:1])


def test_without_a_state_the_model_is_as_it_was(device):
    session = session_of(recurrence(), state={"hn": "h"}, **device)
    x, h = randn(2, 3), randn(2, 3)
    session.run(None, {"x": x}, state=session.create_state())
    assert_close(session.run(None, {"x": x, "h": h})[1], step(h, x))
    with pytest.raises(mini_infer.Error, match="the input 'h' is not set"):
        session.run(None, {"x": x})


@pytest.mark.parametrize("run", ["run", "run_dlpack"])
def test_a_failed_run_leaves_it_as_it_was(device, run):
    session = session_of(history(), state=CACHES, **device)
    state, x = session.create_state(), randn(2, 3)

    for runs in range(3):
        with pytest.raises(mini_infer.Error, match="99"):
            getattr(session, run)(None, {"x": randn(2, 4), "index": ints(99)}, state=state)
        getattr(session, run)(None, {"x": x, "index": ints(0)}, state=state)
        np.testing.assert_array_equal(state["past.0"], np.tile(x, runs + 1))


def test_a_batch_without_a_name_is_the_feeds_if_the_model_needs_that(device):
    model = make_model(
        [node("Concat", "x h", "both", axis=1), node("MatMul", "both w", "hn")],
        {"x": [None, 3], "h": [None, 2]},
        constants={"w": np.ones((5, 2), np.float32)},
    )
    session = session_of(model, state={"hn": "h"}, **device)
    state = session.create_state()
    for _ in range(2):
        assert session.run(None, {"x": np.ones((4, 3), np.float32)}, state=state) == []
    assert_close(state["h"], np.full((4, 2), 9, np.float32))


def test_a_batch_without_a_name_does_not_broadcast_the_feed_away():
    session = session_of(recurrence(None, None), state={"hn": "h"})
    (y,) = session.run(None, {"x": [[1, 2, 3]]}, state=session.create_state())
    assert y.tolist() == [[2, 4, 6]]


def test_a_length_without_a_name_starts_at_0():
    model = make_model(node("Concat", "past x", "now", axis=0), {"x": [None], "past": [None]})
    session = session_of(model, state={"now": "past"})
    for chunks in ([[], [5], [6, 7]], [[5, 6], [7]]):
        state = session.create_state()
        for x in chunks:
            session.run(None, {"x": x}, state=state)
        assert state["past"].tolist() == [5, 6, 7]


def test_a_size_that_nothing_settles_is_named():
    session = session_of(recurrence(of_state="rows"), state={"hn": "h"})
    with pytest.raises(mini_infer.Error, match=r"'h' started as \[0, 3\].*set it first"):
        session.run(None, {"x": randn(2, 3)}, state=session.create_state())


def test_a_plan_file_runs_with_a_state(tmp_path):
    onnx.save(recurrence(), tmp_path / "model.onnx")
    cli("build", tmp_path / "model.onnx", "-o", tmp_path / "model.plan")
    session = mini_infer.InferenceSession(tmp_path / "model.plan", state={"hn": "h"})
    state, x = session.create_state(), np.ones((1, 3), np.float32)
    assert [session.run(None, {"x": x}, state=state)[0][0, 0] for _ in range(3)] == [2, 3, 3.5]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ({"now.*": "past.*"}, r"no output 'now\.\*' \(it has y, present.0, present.1\)"),
        ({"present.*": "then.*"}, "no input 'then.0' for the output 'present.0'"),
        ({"present.*": "past.0"}, r"one \* each, or none"),
        ({"y": "past.0"}, r"'y' is float32\[batch\], so it cannot become the input 'past.0'"),
        ({"present.0": "past.0", "present.1": "past.0"}, "'past.0' is given both"),
    ],
)
def test_pairs_that_cannot_be_are_refused(pairs, message):
    with pytest.raises(mini_infer.Error, match=message):
        session_of(history(), state=pairs)


def test_wrong_uses_are_refused_and_change_nothing():
    session, other = (session_of(recurrence(), state={"hn": "h"}) for _ in range(2))
    state, x = session.create_state(), np.ones((1, 3), np.float32)
    session.run(None, {"x": x}, state=state)

    with pytest.raises(mini_infer.Error, match="belongs to another plan"):
        other.run(None, {"x": x}, state=state)
    with pytest.raises(mini_infer.Error, match="'h' comes from the state"):
        session.run(None, {"x": x, "h": x}, state=state)
    with pytest.raises(mini_infer.Error, match=r"must be float32\[batch, 3\], but is"):
        state["h"] = randn(1, 4)
    with pytest.raises(mini_infer.Error, match=r"no tensor 'x' \(it has h\)"):
        state["x"]
    assert_close(state["h"], x)
