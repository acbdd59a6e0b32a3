"""Products, recurrent layers, attention and spectra."""

import numpy as np
import pytest
from one_node import check_node, check_refusal, sample
from support import ints, make_model, node, randn, run

EQUATIONS = {
    "ij,jk": [(3, 4), (4, 5)],
    "bhqd,bhkd->bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
    "...ij,...jk->...ik": [(2, 1, 3, 4), (5, 4, 2)],
    "ab,bc,cd->da": [(2, 3), (3, 4), (4, 5)],
    "i,j->ji": [(3,), (4,)],
    "iji->j": [(3, 2, 3)],
    "iii": [(3, 3, 3)],
    "Ba,aA": [(2, 3), (3, 4)],
    "abc,c->": [(2, 3, 4), (4,)],
    ",i->i": [(), (3,)],
    "ij,jk->ik": [(3, 0), (0, 2)],
}


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
@pytest.mark.parametrize("equation", EQUATIONS)
def test_einsum(equation, dtype):
    inputs = [sample(dtype, *shape) for shape in EQUATIONS[equation]]
    check_node("Einsum", *inputs, equation=equation, expected=np.einsum(equation, *inputs))


def test_products_without_a_kernel_of_their_own():
    check_node("MatMul", sample(np.uint32, 2, 3, 5), sample(np.uint32, 5, 4))
    check_node(
        "Gemm", sample(np.int32, 3, 5), sample(np.int32, 4, 5), sample(np.int32, 4), transB=1
    )
    check_node("Gemm", randn(2, 5, 3), randn(5, 4), randn(4), transA=1, alpha=0.5, opset=29)
    check_node("Det", randn(3, 7, 7))

    tokens, weights, choices = randn(19, 7), randn(4, 7, 5), np.abs(sample(np.int64, 19, 2)) % 4
    expected = np.einsum("mk,mskn->msn", tokens, weights[choices])
    check_node("GroupedMatMul", tokens, weights, choices, opset=29, expected=expected)


@pytest.mark.parametrize("depth", [5, 1031])
def test_integer_products_are_exact(depth):
    a = (255 - sample(np.uint8, 3, depth)).astype(np.uint8)
    b = (255 - sample(np.uint8, depth, 4)).astype(np.uint8)
    zero_points = sample(np.uint8, 4)
    expected = (a.astype(np.int32) - 1) @ (b.astype(np.int32) - zero_points)
    check_node("MatMulInteger", a, b, np.uint8(1), zero_points, expected=expected)

    x, w = a.T.reshape(1, depth, 3, 1), b.T.reshape(4, depth, 1, 1)
    check_node("ConvInteger", x, w, np.uint8(1), zero_points, expected=expected.T[None, ..., None])


def recurrent_inputs(gates, directions, steps=5, batch=3, size=7, hidden=19):
    return [
        randn(steps, batch, size),
        randn(directions, gates * hidden, size) / 3,
        randn(directions, gates * hidden, hidden) / 3,
        randn(directions, 2 * gates * hidden),
        np.int32([5, 1, 3]),
        randn(directions, batch, hidden),
    ]


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "settings"),
    [
        ("RNN", 1, {}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1, "clip": 0.8}),
        ("LSTM", 4, {}),
        ("LSTM", 4, {"input_forget": 1, "clip": 0.8}),
    ],
)
def test_recurrent_layers(op, gates, settings, direction):
    directions = 2 if direction == "bidirectional" else 1
    inputs = recurrent_inputs(gates, directions)
    if op == "LSTM":
        inputs += [randn(directions, 3, 19), randn(directions, 3 * 19)]
    outputs = 3 if op == "LSTM" else 2
    settings = {"hidden_size": 19, "direction": direction, **settings}
    check_node(op, *inputs, outputs=outputs, peer="ort", **settings)


def test_recurrent_activations():
    settings = {
        "activations": ["HardSigmoid", "ScaledTanh", "LeakyRelu"],
        "activation_alpha": [0.3, 1.5, 0.1],
        "activation_beta": [0.4, 0.7],
    }
    check_node("LSTM", *recurrent_inputs(4, 1), hidden_size=19, peer="ort", **settings)


def test_float64_recurrent_layer_with_the_batch_first():
    inputs = [x.astype(np.float64) for x in recurrent_inputs(3, 1)[:4]]
    check_node("GRU", *inputs, hidden_size=19, layout=1, outputs=2)


def test_attention_with_everything():
    q, k, v = randn(2, 6, 3, 8), randn(2, 2, 3, 8), randn(2, 2, 3, 5)
    mask, past_key, past_value = sample(bool, 2, 1, 3, 6), randn(2, 2, 4, 8), randn(2, 2, 4, 5)
    settings = {"is_causal": 1, "softcap": 2.0, "qk_matmul_output_mode": 3}
    check_node("Attention", q, k, v, mask, past_key, past_value, outputs=4, **settings)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    tables = randn(9, 2), randn(9, 2), ints([[0, 8, 3], [1, 1, 2]])
    settings = {"interleaved": interleaved, "rotary_embedding_dim": 4}
    check_node("RotaryEmbedding", randn(2, 5, 3, 6), *tables, **settings)
    check_node("RotaryEmbedding", randn(2, 3, 30), *tables, num_heads=5, **settings)


@pytest.mark.parametrize("length", [1, 2, 12, 35, 64, 97, 400])
@pytest.mark.parametrize("inverse", [0, 1])
@pytest.mark.parametrize("onesided", [0, 1])
def test_dft(onesided, inverse, length):
    signal = randn(2, 50, 3, 1 if onesided and not inverse else 2)
    check_node("DFT", signal, ints(length), ints(1), inverse=inverse, onesided=onesided)


def test_stft():
    check_node("STFT", randn(2, 301, 1), ints(7), randn(22), peer="ort")


def test_no_faint_bin_cancels_to_zero(target):
    """Kokoro divides by the real parts, so one bin of 0 + 0i makes all its sound NaN."""
    window = np.hanning(21)[:-1].astype(np.float32)
    constants = {"step": ints(5), "window": window}
    feed = {"x": (0.03 + 1e-8 * randn(1, 20000, 1)).astype(np.float32)}
    model = make_model(node("STFT", "x step window", "y"), feed, constants=constants)
    frames = np.lib.stride_tricks.sliding_window_view(feed["x"][0, :, 0], 20)[::5]

    expected = np.abs(np.fft.rfft(frames.astype(np.float64) * window))
    magnitudes = np.hypot(*run(model, feed, **target)["y"][0].T).T
    np.testing.assert_allclose(magnitudes, expected, rtol=1e-3, atol=1e-15)


@pytest.mark.parametrize("length", [16, 20, 35, 97])
@pytest.mark.parametrize("op", ["DFT", "STFT"])
def test_a_real_bin_that_is_negative_has_the_phase_pi(op, length):
    # From Div on, this is how PyTorch exports atan2.
    nodes = [
        node("DFT", "x _ axis", "spectrum", onesided=1)
        if op == "DFT"
        else node("STFT", "x length _ length", "spectrum"),
        node("Split", "spectrum", "real imaginary", axis=-1, num_outputs=2),
        node("Div", "imaginary real", "slope"),
        node("Atan", "slope", "angle"),
        node("Add", "angle pi", "upper"),
        node("Sub", "angle pi", "lower"),
        node("Greater", "imaginary zero", "is_upper"),
        node("Less", "real zero", "is_left"),
        node("Where", "is_upper upper lower", "left"),
        node("Where", "is_left left angle", "phase"),
    ]
    constants = {"pi": np.float32(np.pi), "zero": np.float32(0)}
    constants |= {"axis": ints(1)} if op == "DFT" else {"length": ints(length)}
    x = randn(40, length, 1)

    phase = run(make_model(nodes, {"x": x}, constants=constants), {"x": x})["phase"]
    expected = np.angle(np.fft.rfft(x[..., 0].astype(np.float64)))
    np.testing.assert_allclose(phase.reshape(expected.shape), expected, atol=1e-5)


def test_bad_nodes_are_refused():
    check_refusal("stray '1'", "Einsum", randn(2), equation="1")
    check_refusal("does not fit", "Einsum", randn(2, 3), equation="i->i")
    check_refusal("does not broadcast", "Einsum", randn(2), randn(3), equation="i,i")
    check_refusal("length is 5", "RNN", *recurrent_inputs(1, 1, steps=4), hidden_size=19)
    check_refusal("wrong shape", "GRU", *recurrent_inputs(4, 1), hidden_size=19)
    check_refusal("shorter than a frame", "STFT", randn(1, 5, 1), ints(1), randn(8))
    check_refusal("index 4", "GroupedMatMul", randn(1, 2), randn(4, 2, 3), ints([[4]]), opset=29)
