"""The example pack whose plugins keep data in the state, and grow a cache in place."""

import numpy as np
import pytest
from pack_support import example
from support import assert_close, cli_json, ints, make_model, needs_gpu, node, randn
from support.engine import staged

import mini_infer

PACKS = [example("stateful")]
CACHES = {"present_*": "past_*"}
HEADS, SIZE = 3, 5

on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def session_of(model, **settings):
    return mini_infer.InferenceSession(model.SerializeToString(), pack_dirs=PACKS, **settings)


def decoder(*more, outputs=()):
    """It also adds the position to its result, as a model with rotary embeddings needs it."""
    nodes = [
        node("Neg", "x", "v"),
        node("CachedAttention", "x x v past_k past_v", "a present_k present_v", domain="custom"),
        node("Shape", "past_k", "length", start=2, end=3),
        node("Cast", "length", "position", to=1),
        node("Add", "a position", "placed"),
        node("Gather", "placed index", "y", axis=1),
        *more,
    ]
    past = ["batch", HEADS, "past", SIZE]
    inputs = {"x": ["batch", HEADS, "new", SIZE], "index": (np.int64, [])}
    inputs |= {"past_k": past, "past_v": past}
    return make_model(nodes, inputs, ["y", "present_k", "present_v", *outputs])


def attention_of_last(tokens, count):
    """What `decoder` gives for the last `count` of all the tokens, in the first head."""
    keys = tokens[:, 0].astype(np.float64)
    scores = keys @ keys.transpose(0, 2, 1) / np.sqrt(SIZE)
    weights = np.exp(scores - scores.max(-1, keepdims=True)) * np.tri(keys.shape[1])
    result = weights / weights.sum(-1, keepdims=True) @ -keys
    return (result[:, -count:] + keys.shape[1] - count).astype(np.float32)


def decode(session, state, tokens, counts):
    done = state["past_k"].shape[2]
    for count in counts:
        feed = {"x": tokens[:, :, done : done + count], "index": ints(0)}
        done += count
        y = session.run(None, feed, state=state)[0]
        expected = attention_of_last(tokens[:, :, :done], count)
        np.testing.assert_allclose(y, expected, atol=1e-4, rtol=0)


@on_each_device
def test_a_cache_grows_through_several_capacities(device):
    session = session_of(decoder(), state=CACHES, device=device)
    state, tokens = session.create_state(), randn(2, HEADS, 600, SIZE)
    decode(session, state, tokens, [250, *[1] * 20, 240, 1, 1, 1, 87])
    np.testing.assert_array_equal(state["past_k"], tokens)
    np.testing.assert_array_equal(state["past_v"], -tokens)


@on_each_device
def test_a_cache_that_another_step_reads_has_exact_shapes(device):
    model = decoder(node("ReduceSum", "present_k", "total", keepdims=0), outputs=["total"])
    session = session_of(model, state=CACHES, device=device)
    state, tokens = session.create_state(), np.abs(randn(1, HEADS, 9, SIZE))
    decode(session, state, tokens, [4, 1, 1, 1, 1])
    _, total = session.run(None, {"x": tokens[:, :, 8:], "index": ints(0)}, state=state)
    assert_close(total, tokens.sum())


@on_each_device
def test_a_grown_cache_is_copied_cut_back_and_survives_a_failure(device):
    session = session_of(decoder(), state=CACHES, device=device)
    state, tokens = session.create_state(), randn(2, HEADS, 20, SIZE)
    decode(session, state, tokens, [7, 1, 1])

    with pytest.raises(mini_infer.Error, match="99"):
        session.run(None, {"x": randn(2, HEADS, 300, SIZE), "index": ints(99)}, state=state)
    twin = state.copy()
    for name in state:
        state[name] = state[name][:, :, :4]

    other = np.concatenate([tokens[:, :, :4], randn(2, HEADS, 9, SIZE)], axis=2)
    decode(session, state, other, [1, 8])
    decode(session, twin, tokens, [1, 10])


@needs_gpu
def test_one_recording_serves_many_lengths():
    tokens = randn(1, HEADS, 40, SIZE)
    sets = [{"x": tokens[:, :, [at]], "index": ints(0)} for at in range(tokens.shape[2])]
    with staged(decoder(), sets) as (folder, arguments):
        settings = {"pack_dirs": PACKS, "state": CACHES, "device": "cuda"}
        runs = cli_json("run", *arguments, "--output-dir", folder / "out", **settings)["runs"]
        last = np.load(runs[-1]["outputs"][0]["file"])

    np.testing.assert_allclose(last, attention_of_last(tokens, 1), atol=1e-4, rtol=0)
    assert {(run["recordings"], run["unrecorded_steps"]) for run in runs[1:]} == {(1, 0)}


def running_sum():
    nodes = [node("RunningSum", "x", "sums", domain="custom"), node("Gather", "sums index", "y")]
    return make_model(nodes, {"x": ["n"], "index": (np.int64, [])})


@on_each_device
def test_a_plugin_keeps_its_own_data_in_each_state(device):
    session = session_of(running_sum(), device=device)
    first, second = session.create_state(), session.create_state()

    def add(value, state):
        return session.run(None, {"x": [0, value], "index": ints(1)}, state=state)[0]

    assert [add(1, first) for _ in range(12)] == list(range(1, 13))
    assert [add(5, second), add(1, first), add(5, second)] == [5, 13, 10]
    assert [add(7, None) for _ in range(4)] == [7] * 4
    assert [add(1, first.copy()), add(2, first)] == [14, 15]

    with pytest.raises(
        mini_infer.Error, match="holds 8 bytes of its data, but these shapes need 4"
    ):
        session.run(None, {"x": [1], "index": ints(0)}, state=first)
    assert add(1, first) == 16


@on_each_device
def test_a_failure_after_a_plugin_has_written_makes_the_state_unusable(device):
    session = session_of(running_sum(), device=device)
    state = session.create_state()
    with pytest.raises(mini_infer.Error, match="99"):
        session.run(None, {"x": [3], "index": ints(99)}, state=state)
    with pytest.raises(mini_infer.Error, match="unusable until it is reset"):
        session.run(None, {"x": [3], "index": ints(0)}, state=state)

    state.reset()
    assert session.run(None, {"x": [3], "index": ints(0)}, state=state) == [3]
