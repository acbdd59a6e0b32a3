"""An output that is bound to the memory of an input."""

import numpy as np
import pytest
from support import assert_close, make_model, node, randn
from support.decoder_graphs import HEAD_SIZE, KEY_HEADS, Form, decoder_model

import mini_infer


def run_bound(session, inputs, outputs):
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_input(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    for name, array in outputs.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    session.run_with_iobinding(binding)


def session_of(model):
    return mini_infer.InferenceSession(model.SerializeToString())


def test_a_cache_is_written_only_where_it_grows():
    session = session_of(decoder_model(Form(grouped=True), 40))
    names = [port.name for port in session.get_inputs() if "past" in port.name]
    feed = {name: randn(1, KEY_HEADS, 40, HEAD_SIZE) for name in names}
    feed |= {"input_ids": np.array([[3, 4]]), "attention_mask": (np.arange(40) < 9)[None] * 1}
    before = {name: feed[name].copy() for name in names}
    logits, *presents = session.run(None, feed)

    outputs = {name.replace("past_key_values", "present"): feed[name] for name in names}
    outputs["logits"] = np.empty_like(logits)
    run_bound(session, feed, outputs)

    np.testing.assert_array_equal(outputs["logits"], logits)
    for name, present in zip(names, presents, strict=True):
        np.testing.assert_array_equal(feed[name][:, :, :9], present[:, :, :9])
        np.testing.assert_array_equal(feed[name][:, :, 9:], before[name][:, :, 9:])


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([node("Neg", "x", "y"), node("Add", "y other", "z")], lambda x, o: (-x, o - x)),
        ([node("Neg", "x", "y"), node("Mul", "y x", "z")], lambda x, o: (-x, -x * x)),
        ([node("Neg", "other", "y"), node("Neg", "x", "z")], lambda x, o: (-o, -x)),
        ([node("Transpose", "x", "y"), node("Identity", "y", "z")], lambda x, o: (x.T, x.T)),
    ],
)
@pytest.mark.parametrize("other_is", ["apart", "the same", "overlapping"])
def test_the_answers_are_those_of_separate_memory(nodes, expected, other_is):
    session = session_of(make_model(nodes, {"x": [50, 50], "other": [50, 50]}, "y z"))
    memory = randn(100, 50)
    x = memory[:50]
    other = {"apart": memory[50:], "the same": x, "overlapping": memory[10:60]}[other_is]

    # The same shapes in turn, so that no plan for one binding is taken for the other.
    for y in x, np.empty_like(x), x:
        before = x.copy()
        wanted = expected(before, other.copy())
        outputs = {"y": y, "z": np.empty_like(x)}
        run_bound(session, {"x": x, "other": other}, outputs)

        for actual, array in zip(outputs.values(), wanted, strict=True):
            assert_close(actual, array)
        assert y is x or (x == before).all()
