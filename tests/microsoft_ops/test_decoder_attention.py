"""GroupQueryAttention and RotaryEmbedding."""

import numpy as np
import pytest
from contrib import DOMAIN, check_contrib, contrib_model, refusal_of
from support import assert_close, check, expected_outputs, ints, make_model, node, randn, refusal

import mini_infer

HEADS, KEY_HEADS, SIZE = 6, 2, 32
FED = "q k v past_k past_v last longest positions bias"


def tables(pairs):
    angles = np.arange(200)[:, None] * 0.9 ** np.arange(pairs)
    return {"cos": np.cos(angles).astype(np.float32), "sin": np.sin(angles).astype(np.float32)}


def decoder_inputs(length, totals, room=None, **more):
    """Each sequence has `totals` entries after the run. `room` is the size of a shared buffer."""
    batch, longest = len(totals), max(totals)
    past = randn(2, batch, KEY_HEADS, room or longest - length, SIZE)
    for sequence, total in enumerate(totals):
        past[:, sequence, :, max(total - length, 0) :] = 0

    inputs = {
        "q": randn(batch, length, HEADS * SIZE),
        "k": randn(batch, length, KEY_HEADS * SIZE),
        "v": randn(batch, length, KEY_HEADS * SIZE),
        "past_k": past[0],
        "past_v": past[1],
        "last": np.int32(totals) - 1,
        "longest": np.int32(longest),
    }
    return inputs | dict.fromkeys(["cos", "sin", "positions", "bias", "sinks"]) | more


def check_decoder(settings, inputs, **fields):
    fields |= {"num_heads": HEADS, "kv_num_heads": KEY_HEADS}
    check_contrib(settings, "GroupQueryAttention", inputs, "y keys values", fed=FED, **fields)


STEPS = {
    "prompt": (70, [70, 70]),
    "padded prompt": (9, [9, 4]),
    "one token": (1, [131, 67]),
    "two tokens": (2, [40]),
    "later chunk": (53, [120]),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("room", [None, 150], ids=["growing", "buffer"])
def test_a_step(kernel_settings, step, room):
    inputs = decoder_inputs(*STEPS[step], room, **tables(SIZE // 2))
    check_decoder(kernel_settings, inputs, do_rotary=1)


@pytest.mark.parametrize("step", ["prompt", "one token", "later chunk"])
@pytest.mark.parametrize(
    "fields",
    [
        {"local_window_size": 19},
        {"softcap": 1.5, "scale": 0.3},
        {"smooth_softmax": 1},
        {"causal": 0},
        {"do_rotary": 1, "rotary_interleaved": 1},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_an_option(kernel_settings, step, fields):
    rotary = tables(SIZE // 4) if "do_rotary" in fields else {}
    check_decoder(kernel_settings, decoder_inputs(*STEPS[step], **rotary), **fields)


@pytest.mark.parametrize("step", ["prompt", "one token"])
def test_packed_inputs_with_sinks_a_bias_and_positions(kernel_settings, step):
    length, totals = STEPS[step]
    inputs = decoder_inputs(length, totals, 150, **tables(SIZE // 2))
    inputs |= {
        "q": np.concatenate([inputs[name] for name in "qkv"], axis=-1),
        "k": None,
        "v": None,
        "positions": np.tile(np.arange(length) + 7, (2, 1)),
        "bias": randn(2, 1, length, max(totals)),
        "sinks": 3 * randn(HEADS),
    }
    check_decoder(kernel_settings, inputs, do_rotary=1)


def test_without_a_past(settings):
    check_decoder(settings, decoder_inputs(5, [5], past_k=None, past_v=None))


def test_what_lies_beyond_a_sequence_is_not_read(kernel_settings):
    inputs = decoder_inputs(1, [20, 7], 150)
    fields = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "fed": FED}
    model, feed = contrib_model("GroupQueryAttention", inputs, "y keys values", **fields)
    del model.graph.output[1:]
    expected = expected_outputs(model, [feed], "ort")

    for name in ["past_k", "past_v"]:
        feed[name] = np.where(feed[name] == 0, np.float32(np.nan), feed[name])
    check(model, feed, expected=expected, **kernel_settings)


@pytest.mark.parametrize("length", [1, 9, 70])
@pytest.mark.parametrize("rotates", [0, 1])
def test_an_empty_sequence_gives_zeros(kernel_settings, length, rotates):
    inputs = decoder_inputs(length, [length, 0], 150, **tables(SIZE // 2))
    fields = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": rotates, "fed": FED}
    model, feed = contrib_model("GroupQueryAttention", inputs, "y keys values", **fields)

    session = mini_infer.InferenceSession(model.SerializeToString(), **kernel_settings)
    beside_empty = session.run(["y"], feed)[0]
    beside_full = session.run(["y"], feed | {"last": np.int32([length, length]) - 1})[0]
    assert not beside_empty[1].any()
    np.testing.assert_array_equal(beside_empty[0], beside_full[0])


def test_a_buffer_that_a_second_layer_appends_to_in_place(kernel_settings):
    inputs = decoder_inputs(1, [20, 7], 150)
    feed = {name: value for name, value in inputs.items() if value is not None}
    constants = {"longest": feed.pop("longest"), "next": feed["last"] + 1}

    def layer(inputs, outputs):
        fields = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS}
        return node("GroupQueryAttention", inputs, outputs, domain=DOMAIN, **fields)

    nodes = [
        layer("q k v past_k past_v last longest", "first keys values"),
        layer("first v k keys values next longer", "y more_keys more_values"),
    ]
    model = make_model(nodes, feed, "y", constants=constants | {"longer": np.int32(21)})
    check(model, feed, peer="ort", **kernel_settings)


def decoder_layer():
    """With the lengths computed from the mask, as onnxruntime-genai's builder has them."""
    nodes = [
        node("ReduceSum", "mask axes", "counts", keepdims=0),
        node("Sub", "counts one", "last64"),
        node("Cast", "last64", "last", to=6),
        node("Shape", "mask", "shape"),
        node("Gather", "shape one", "longest64"),
        node("Cast", "longest64", "longest", to=6),
        node(
            "GroupQueryAttention",
            "qkv _ _ past_k past_v last longest cos sin",
            "y present_k present_v",
            domain=DOMAIN,
            num_heads=HEADS,
            kv_num_heads=KEY_HEADS,
            do_rotary=1,
        ),
    ]
    cache = ["batch", KEY_HEADS, "past", SIZE]
    inputs = {
        "qkv": ["batch", "length", (HEADS + 2 * KEY_HEADS) * SIZE],
        "mask": (np.int64, ["batch", "total"]),
        "past_k": cache,
        "past_v": cache,
    }
    constants = {"axes": ints([1]), "one": ints(1), **tables(SIZE // 2)}
    return make_model(nodes, inputs, constants=constants)


def test_tokens_one_by_one_give_what_the_whole_text_does(settings):
    model = decoder_layer()
    text = randn(1, 12, (HEADS + 2 * KEY_HEADS) * SIZE)
    empty = randn(1, KEY_HEADS, 0, SIZE)
    whole = {"qkv": text, "mask": np.ones((1, 12), np.int64), "past_k": empty, "past_v": empty}
    expected = expected_outputs(model, [whole], "ort")[0]["y"]

    session = mini_infer.InferenceSession(
        model.SerializeToString(), state={"present_*": "past_*"}, **settings
    )
    state = session.create_state()
    for begin, end in [(0, 7), *((i, i + 1) for i in range(7, 12))]:
        feed = {"qkv": text[:, begin:end], "mask": whole["mask"][:, :end]}
        assert_close(session.run(None, feed, state=state)[0], expected[:, begin:end])


@pytest.mark.parametrize("last", [-5, 30, 2**31 - 2])
def test_a_length_outside_the_cache_fails_the_run(settings, last):
    inputs = decoder_inputs(1, [10], last=np.int32([last]))
    fields = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "fed": FED}
    model, feed = contrib_model("GroupQueryAttention", inputs, "y keys values", **fields)
    message = refusal(model, feed, **settings)
    assert "entries" in message


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"kv_num_heads": 4}, "multiple of kv_num_heads"),
        ({"sliding_window_cache": 1}, "sliding_window_cache"),
        ({"k_quant_type": "PER_TENSOR"}, "quantised cache"),
        ({"do_rotary": 1}, "input 7 is missing"),
    ],
)
def test_what_cannot_run_is_refused(fields, words):
    fields = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS} | fields
    assert words in refusal_of("GroupQueryAttention", decoder_inputs(1, [4]), **fields)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("shape", "pairs", "positions", "fields"),
    [
        ((2, 3, 24), 4, [[4, 0, 9], [1, 2, 3]], {}),
        ((2, 5, 3, 8), 4, [17], {}),
        ((2, 3, 24), 3, [17], {"num_heads": 2, "rotary_embedding_dim": 6}),
    ],
)
def test_rotary_embedding(kernel_settings, shape, pairs, positions, fields, interleaved):
    inputs = {"x": randn(*shape), "positions": ints(positions), **tables(pairs)}
    fields = fields | {"interleaved": interleaved}
    check_contrib(kernel_settings, "RotaryEmbedding", inputs, fed="x positions", **fields)


def test_a_position_outside_the_tables_fails_the_run(settings):
    inputs = {"x": randn(1, 2, 8), "positions": ints([[0, 200]]), **tables(4)}
    model, feed = contrib_model("RotaryEmbedding", inputs, fed="x positions")
    assert "200" in refusal(model, feed, **settings)
