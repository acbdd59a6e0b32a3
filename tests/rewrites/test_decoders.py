"""What a decoder's graph becomes, and the look-alikes that must stay as they are."""

import ml_dtypes
import numpy as np
import pytest
from support import check, ints, make_model, node, operators, randn
from support.decoder_graphs import LAYERS, DecoderWriter, Form, feed_of, model_of

import mini_infer

MOVES = {"Concat", "Expand", "Transpose", "Softmax", "RotaryEmbedding", "AppendToCache", "Neg"}


def check_decoder(model):
    sizes = [(1, 0, 5), (2, 7, 1), (1, 300, 2), (1, 9, 70)]
    check(model, [feed_of(model, *size) for size in sizes], peer="ort")
    return operators(model)


@pytest.mark.parametrize(
    "form", [Form(), Form(grouped=True), Form(window=4), Form(has_positions=False)], ids=str
)
def test_attention_becomes_one_step(form):
    steps = check_decoder(model_of(DecoderWriter(form, 400)))
    assert steps.count("CachedAttention") == LAYERS
    assert not MOVES & set(steps[steps.index("CachedAttention") :])


class HeadsInTurn(DecoderWriter):
    """Heads 0 and 2 share a head of the cache, and not 0 and 1."""

    def share(self, x):
        wide = self.op("Expand", self.op("Unsqueeze", x, ints([1])), ints([1, 2, 1, 1, 1]))
        return self.op("Reshape", wide, self.op("Mul", self.op("Shape", x), ints([1, 2, 1, 1])))


class NewEntriesFirst(DecoderWriter):
    def op(self, op, *inputs, **fields):
        is_cache = op == "Concat" and fields["axis"] == -2
        return super().op(op, *(inputs[::-1] if is_cache else inputs), **fields)


@pytest.mark.parametrize("writer", [HeadsInTurn, NewEntriesFirst])
def test_other_caches_are_left(writer):
    assert "CachedAttention" not in check_decoder(model_of(writer(Form(), 400)))


class UnequalHalves(DecoderWriter):
    def op(self, op, *inputs, **fields):
        if op == "Concat" and inputs[0] is inputs[-1] and len(inputs) == 2:
            inputs = inputs[0], super().op("Mul", inputs[0], 0.5)
        return super().op(op, *inputs, **fields)


class OtherDirection(DecoderWriter):
    def op(self, op, *inputs, **fields):
        swaps = op == "Concat" and "Neg" in inputs[0]
        return super().op(op, *(inputs[::-1] if swaps else inputs), **fields)


@pytest.mark.parametrize("writer", [UnequalHalves, OtherDirection])
def test_other_rotations_are_left(writer):
    steps = check_decoder(model_of(writer(Form(), 400)))
    assert steps.count("Neg") == 2 * LAYERS
    assert steps.count("CachedAttention") == LAYERS


def test_a_state_grows_as_the_plain_cache_does(target):
    model = model_of(DecoderWriter(Form(), 400))
    session = mini_infer.InferenceSession(
        model.SerializeToString(), state={"present.*": "past_key_values.*"}, **target
    )
    state, caches, past = session.create_state(), {}, 0

    for length in 200, 1, 1, 1, 1, 52, 1, 1, 300, 1, 1, 1:
        feed = feed_of(model, 2, past, length) | caches
        logits, *presents = session.run(None, feed)
        caches = dict(zip([name for name in feed if "past" in name], presents, strict=True))
        own = {name: value for name, value in feed.items() if name not in caches}
        np.testing.assert_array_equal(session.run(None, own, state=state)[0], logits)
        past += length

    for name, expected in caches.items():
        np.testing.assert_array_equal(state[name], expected)


def sliced_head(tail, bounds, outputs=None):
    nodes = [node("MatMul", "x w", "product"), *tail, node("Slice", "rows start end axis", "y")]
    constants = {"w": randn(8, 5), "bias": randn(5), "by_row": randn(3, 5), "two": np.float32(2)}
    constants |= dict(zip(["start", "end", "axis"], ints(bounds)[:, None], strict=True))
    return make_model(nodes, {"x": ["batch", "length", 8]}, outputs, constants=constants)


@pytest.mark.parametrize("bounds", [(-1, 2**62, 1), (1, 3, -2), (0, 1, 0)])
def test_a_slice_of_rows_moves_before_its_product(bounds):
    tail = [node("Add", "bias product", "a"), node("Div", "a two", "b"), node("Tanh", "b", "rows")]
    model = sliced_head(tail, bounds)
    check(model, [{"x": randn(2, length, 8)} for length in (0, 1, 4)])
    assert operators(model)[0] == "Slice"


@pytest.mark.parametrize(
    ("tail", "bounds", "outputs"),
    [
        (node("Tanh", "product", "rows"), (1, 3, 2), None),
        (node("Tanh", "product", "rows"), (1, 2, 1), "y product"),
        (node("Add", "product by_row", "rows"), (1, 2, 1), None),
        (node("Softmax", "product", "rows", axis=1), (1, 2, 1), None),
    ],
)
def test_other_slices_stay(tail, bounds, outputs):
    model = sliced_head([tail], bounds, outputs)
    check(model, {"x": randn(2, 3, 8)})
    assert operators(model)[-1] == "Slice"


@pytest.mark.parametrize("trained_in", [ml_dtypes.bfloat16, np.float16, np.float32])
def test_narrowed_constants_change_no_bit(trained_in):
    def widened(*shape):
        values = randn(*shape)
        values.flat[:3] = 6e-8, -0.0, 3e-6
        return values.astype(trained_in).astype(np.float32)

    constants = {
        "table": widened(2**14, 64),
        "codes": (np.abs(randn(40, 2, 16)) * 1e4 % 256).astype(np.uint8),
        "scales": widened(80),
    }
    product = node(
        "MatMulNBits",
        "x codes scales",
        "y",
        domain="com.microsoft",
        K=64,
        N=40,
        block_size=32,
        accuracy_level=4,
    )
    model = make_model(
        [node("Gather", "table ids", "x"), product],
        {"ids": (np.int64, ["n"])},
        "x y",
        constants=constants,
    )
    assert ("Cast" in operators(model)) == (trained_in != np.float32)

    feed = {"ids": ints([0, 9, -1, 77, 5])}
    narrow, wide = (
        mini_infer.InferenceSession(model.SerializeToString(), optimize=optimize).run(None, feed)
        for optimize in (True, False)
    )
    assert [result.tobytes() for result in narrow] == [result.tobytes() for result in wide]
