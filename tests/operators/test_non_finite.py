"""A NaN, an infinity or a no-data value reaches the outputs that depend on it, and no others."""

import numpy as np
import pytest
from support import assert_close, check, expected_outputs, ints, make_model, node, randn, run

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NON_FINITE = [np.nan, np.inf, -np.inf]


def with_value(array, index, value):
    changed = array.copy()
    changed[index] = value
    return changed


def attention_inputs(rank):
    def operand(length):
        return randn(2, 2, length, 16) if rank == 4 else randn(2, length, 32)

    mask = np.where(randn(5, 7) > 0.5, -np.inf, 0).astype(np.float32)
    mask[:, 0] = 0
    mask[3] = -np.inf
    return {"q": operand(5), "k": operand(7), "v": operand(7), "mask": mask}


@pytest.mark.parametrize("rank", [3, 4])
@pytest.mark.parametrize("mask_type", [np.float32, np.bool_])
def test_attention_gives_zeros_only_for_a_fully_masked_row(rank, mask_type, settings):
    clean = attention_inputs(rank)
    changes = [
        ("q", np.s_[0, ..., 1, 2], np.nan),
        ("q", np.s_[0, ..., 3, 2], np.nan),
        ("k", np.s_[1, ..., 0, 5], np.nan),
    ]
    if mask_type == np.bool_:
        clean["mask"] = clean["mask"] == 0
    else:
        changes += [("mask", (2, 4), np.nan), ("mask", (3, 4), np.nan), ("mask", (1, 1), np.inf)]
    sets = [clean | {name: with_value(clean[name], at, value)} for name, at, value in changes]

    heads = {"q_num_heads": 2, "kv_num_heads": 2} if rank == 3 else {}
    model = make_model(node("Attention", "q k v mask", "y", **heads), clean, opset=23)
    check(model, [clean, *sets], **settings)


def test_attention_passes_on_a_nan_among_the_values(settings):
    inputs = attention_inputs(4)
    inputs["mask"][3, 0] = 0
    inputs["v"][1, 0, 0, 3] = np.nan
    check(make_model(node("Attention", "q k v mask", "y"), inputs, opset=23), inputs, **settings)


def test_causal_attention_counts_only_the_keys_that_a_query_sees(settings):
    inputs = attention_inputs(4)
    inputs["mask"][1] = [-np.inf, -np.inf, 0, 0, 0, 0, 0]
    inputs["q"][0, 1, 2, 0] = np.nan
    model = make_model(node("Attention", "q k v mask", "y", is_causal=1), inputs, opset=23)
    check(model, inputs, **settings)


def sliding_convolution(x, w):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("nchwij,mcij->nmhw", windows, w).astype(np.float32)


@pytest.mark.parametrize("value", [*NON_FINITE, -1e9, -9999])
def test_a_convolution_keeps_a_value_in_its_windows(value, settings):
    x, w = randn(2, 32, 30, 27), randn(32, 32, 3, 3) / 17
    gaps = np.zeros(x.shape, bool)
    gaps[0, 5, 6, 9] = gaps[0, 0, 29, 26] = gaps[1, :, 13:19, :10] = True
    x[gaps] = value
    spoiled = sliding_convolution(gaps, np.ones_like(w)) > 0

    nodes = [node("Conv", "x w", "sum", pads=[1] * 4), node("Add", "sum residual", "y")]
    inputs = {"x": x, "residual": randn(*x.shape)}
    actual = run(make_model(nodes, inputs, constants={"w": w}), inputs, **settings)["y"]
    expected = sliding_convolution(x, w) + inputs["residual"]

    assert_close(actual[~spoiled], expected[~spoiled], settings["precision"])
    if settings["precision"] == "fp32":
        assert_close(actual[spoiled], expected[spoiled])


ACTIVATIONS = [
    *["Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "Gelu"],
    *["Elu", "Selu", "Softplus", "Softsign", "Mish", "Erf", "Exp", "Abs", "Neg"],
]


def test_activations_keep_a_nan_alone_and_fused(settings):
    layers = {"alone": ("Identity", "x"), "conv": ("Conv", "x w"), "linear": ("MatMul", "x m")}
    nodes, outputs = [], []
    for place, (op, inputs) in layers.items():
        for activation in [*ACTIVATIONS, "Clip"]:
            name = f"{activation}_{place}"
            bounds = " low high" if activation == "Clip" else ""
            nodes.append(node(op, inputs, f"before_{name}"))
            nodes.append(node(activation, f"before_{name}{bounds}", name))
            outputs.append(name)

    x = with_value(randn(1, 8, 5, 8), (0, 3, 2, 1), np.nan)
    constants = {"w": randn(8, 8, 1, 1) / 3, "m": randn(8, 8) / 3}
    constants |= {"low": np.float32(0), "high": np.float32(6)}
    check(make_model(nodes, {"x": x}, outputs, constants=constants), {"x": x}, **settings)


@pytest.mark.parametrize("value", NON_FINITE)
def test_reductions_and_norms_keep_a_value_in_its_line(value, settings):
    reductions = ["Max", "Min", "Sum", "Mean", "Prod", "L1", "L2", "SumSquare"]
    nodes = [
        node(f"Reduce{kind}", f"x axis{axis}", f"{kind}{axis}")
        for kind in reductions
        for axis in (1, 3)
    ]
    nodes += [
        node("Softmax", "x", "softmax1", axis=1),
        node("Softmax", "x", "softmax3"),
        node("LayerNormalization", "x scale", "layer_norm"),
        node("GlobalAveragePool", "x", "average"),
        node("Max", "x scale", "larger"),
        node("Min", "scale x", "smaller"),
        node("CumSum", "x last", "running"),
    ]
    clean = 1 + randn(2, 3, 4, 19) / 8
    sets = [{"x": with_value(clean, at, value)} for at in [(0, 0, 0, 0), (1, 2, 1, 18)]]
    constants = {"axis1": ints([1]), "axis3": ints([3]), "last": ints(3), "scale": randn(19)}
    model = make_model(nodes, sets[0], [each.output[0] for each in nodes], constants=constants)
    check(model, sets, **settings)


@pytest.mark.parametrize("value", NON_FINITE)
def test_windows_keep_a_value_to_themselves(value, settings):
    x = with_value(randn(1, 6, 9, 8), (0, 4, 3, 5), value)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    nodes = [
        node("Conv", "x depthwise", "separate", group=6, pads=[1] * 4),
        node("Conv", "x grouped", "halves", group=2, strides=[2, 2], dilations=[1, 2]),
        node("ConvTranspose", "x grouped", "spread", strides=[2, 2]),
        node("Resize", "x _ twice", "nearest"),
    ]
    constants = {"depthwise": randn(6, 1, 3, 3), "grouped": randn(6, 3, 3, 3)}
    constants["twice"] = np.float32([1, 1, 2, 2])
    outputs = [each.output[0] for each in nodes]
    peer_model = make_model(nodes, {"x": x}, outputs, constants=constants)
    expected = expected_outputs(peer_model, [{"x": x}], "ort")[0]

    nodes += [
        node("MaxPool", "x", "largest", kernel_shape=[3, 3]),
        node("AveragePool", "x", "average", kernel_shape=[3, 3]),
    ]
    expected |= {"largest": windows.max((4, 5)), "average": windows.mean((4, 5))}
    model = make_model(nodes, {"x": x}, list(expected), constants=constants)
    check(model, {"x": x}, expected=expected, **settings)


@pytest.mark.parametrize("value", NON_FINITE)
def test_groups_that_share_a_vector_keep_a_value_to_themselves(value, settings):
    feeds = {"x": with_value(randn(1, 20, 6, 9), (0, 7, 3, 5), value)}
    conv = node("Conv", "x w", "y", group=10, pads=[1] * 4)
    model = make_model(conv, feeds, constants={"w": randn(20, 2, 3, 3)})
    check(model, feeds, expected=expected_outputs(model, [feeds], "ort")[0], **settings)


def test_the_largest_of_a_region_is_a_nan_if_it_holds_one(settings):
    nodes = [
        node("MaxRoiPool", "x indexed_box", "pooled", pooled_shape=[1, 1]),
        node("RoiAlign", "x box item", "aligned", mode="max"),
    ]
    x = with_value(np.ones((1, 1, 4, 4), np.float32), (0, 0, 2, 2), np.nan)
    box = np.float32([[0, 0, 0, 3, 3]])
    constants = {"indexed_box": box, "box": box[:, 1:], "item": ints([0])}
    model = make_model(nodes, {"x": x}, "pooled aligned", constants=constants)
    nan = np.full((1, 1, 1, 1), np.nan, np.float32)
    check(model, {"x": x}, expected={"pooled": nan, "aligned": nan}, **settings)
