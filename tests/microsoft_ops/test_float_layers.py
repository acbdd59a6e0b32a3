"""The activations, norms, products and convolutions that ONNX Runtime's optimiser writes."""

import math

import numpy as np
import pytest
from contrib import check_contrib, refusal_of
from support import check, expected_outputs, make_model, node, randn


def gelu(x):
    return (x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2).astype(np.float32)


def standard(op, inputs, **fields):
    model = make_model(node(op, list(inputs), "y", **fields), inputs)
    return expected_outputs(model, [inputs], "ort")[0]["y"]


@pytest.mark.parametrize(
    ("op", "has_bias", "fields"),
    [
        ("Gelu", False, {}),
        ("BiasGelu", True, {}),
        ("FastGelu", False, {}),
        ("FastGelu", True, {}),
        ("QuickGelu", False, {}),
        ("QuickGelu", False, {"alpha": 0.7}),
    ],
)
def test_gelu(settings, op, has_bias, fields):
    inputs = {"x": 3 * randn(2, 5, 19), "bias": randn(19) if has_bias else None}
    check_contrib(settings, op, inputs, **fields)


def test_bias_split_gelu(settings):
    x, bias = randn(2, 5, 14), randn(14)
    value, gate = np.split(x + bias, 2, axis=-1)
    expected = {"y": value * gelu(gate)}
    check_contrib(settings, "BiasSplitGelu", {"x": x, "bias": bias}, expected=expected)


def test_bias_add(settings):
    inputs = {"x": randn(2, 5, 7), "bias": randn(7), "skip": randn(2, 5, 7)}
    check_contrib(settings, "BiasAdd", inputs, fed="x skip", expected={"y": sum(inputs.values())})


@pytest.mark.parametrize("skip_shape", [(3, 5, 21), (1, 5, 21), (5, 21)])
@pytest.mark.parametrize("has_rest", [False, True])
@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
def test_skip_norm(settings, op, has_rest, skip_shape):
    inputs = {"x": randn(3, 5, 21), "skip": randn(*skip_shape), "gamma": randn(21)}
    if has_rest and op == "SkipLayerNormalization":
        inputs["beta"] = randn(21)
    if has_rest:
        inputs["bias"] = randn(21)
    check_contrib(settings, op, inputs, "y _ _ sum" if has_rest else "y", fed="x skip", epsilon=0.1)


def test_skip_norm_gives_its_statistics(settings):
    x, skip = randn(2, 3, 9), randn(2, 3, 9)
    mean = (x + skip).mean(-1, keepdims=True)
    inverse = 1 / np.sqrt((x + skip).var(-1, keepdims=True) + np.float32(0.1))
    expected = {"y": (x + skip - mean) * inverse, "mean": mean, "inverse": inverse}

    inputs = {"x": x, "skip": skip, "gamma": np.ones(9, np.float32)}
    check_contrib(
        settings, "SkipLayerNormalization", inputs, "y mean inverse", expected=expected, epsilon=0.1
    )


@pytest.mark.parametrize("axis", [-1, 1])
def test_simplified_norm_in_the_default_domain(settings, axis):
    inputs = {"x": randn(2, 3, 9), "scale": randn(*(2, 3, 9)[axis:])}
    check_contrib(settings, "SimplifiedLayerNormalization", inputs, domain="", axis=axis)


def test_layer_norm_below_opset_17_between_copies(settings):
    nodes = [
        node("MemcpyFromHost", "x", "there"),
        node("LayerNormalization", "there scale bias", "normal", axis=-1, epsilon=0.01),
        node("MemcpyToHost", "normal", "y"),
    ]
    feed, constants = {"x": randn(2, 3, 9)}, {"scale": randn(9), "bias": randn(9)}
    expected = {"y": standard("LayerNormalization", feed | constants, epsilon=0.01)}
    check(
        make_model(nodes, feed, constants=constants, opset=11), feed, expected=expected, **settings
    )


def group_norm(x, gamma, beta, groups, swish):
    """On an image with its channels last."""
    grouped = x.reshape(len(x), -1, groups, x.shape[-1] // groups)
    mean, variance = grouped.mean((1, 3), keepdims=True), grouped.var((1, 3), keepdims=True)
    y = ((grouped - mean) / np.sqrt(variance + np.float32(1e-5))).reshape(x.shape) * gamma + beta
    return y / (1 + np.exp(-y)) if swish else y


@pytest.mark.parametrize(("swish", "channels_last"), [(0, 1), (1, 1), (1, 0)])
def test_group_norm(settings, swish, channels_last):
    x, gamma, beta = randn(2, 5, 3, 12), randn(12), randn(12)
    y = group_norm(x, gamma, beta, 4, swish)
    if not channels_last:
        x, y = x.transpose(0, 3, 1, 2), y.transpose(0, 3, 1, 2)

    fields = {"groups": 4, "activation": swish, "channels_last": channels_last}
    inputs = {"x": x, "gamma": gamma, "beta": beta}
    check_contrib(settings, "GroupNorm", inputs, expected={"y": y}, **fields)


@pytest.mark.parametrize("skip_shape", [(2, 5, 3, 12), (2, 1, 1, 12), (2, 12)])
def test_skip_group_norm(settings, skip_shape):
    x, skip = randn(2, 5, 3, 12), randn(*skip_shape)
    gamma, beta, bias = randn(3, 12)
    total = x + bias + (skip if skip.ndim == 4 else skip[:, None, None])
    expected = {"y": group_norm(total, gamma, beta, 3, True), "sum": total}

    inputs = {"x": x, "gamma": gamma, "beta": beta, "skip": skip, "bias": bias}
    fields = {"groups": 3, "activation": 1}
    check_contrib(
        settings, "SkipGroupNorm", inputs, "y sum", fed="x skip", expected=expected, **fields
    )


@pytest.mark.parametrize("optional", ["", "segment_ids mask", "mask position_ids"])
def test_embeddings(settings, optional):
    random = np.random.default_rng(1)
    choices = {
        "segment_ids": random.integers(0, 2, (3, 7), np.int32),
        "mask": (np.arange(7) < [[7], [2], [5]]).astype(np.int32),
        "position_ids": random.integers(0, 9, (3, 7), np.int32),
    }
    chosen = {name: choices[name] for name in optional.split()}
    inputs = {
        "ids": random.integers(0, 30, (3, 7), np.int32),
        "segment_ids": chosen.get("segment_ids"),
        "words": randn(30, 12),
        "positions": randn(9, 12),
        "segments": randn(2, 12) if "segment_ids" in chosen else None,
        "gamma": randn(12),
        "beta": randn(12),
        "mask": chosen.get("mask"),
        "position_ids": chosen.get("position_ids"),
    }
    check_contrib(
        settings, "EmbedLayerNormalization", inputs, "y lengths sum", fed=f"ids {optional}"
    )


@pytest.mark.parametrize(
    ("a", "b", "fields"),
    [
        ((2, 3, 5, 7), (7, 4), {"alpha": 0.3}),
        ((2, 7, 5), (2, 4, 7), {"transA": 1, "transB": 1}),
        ((5, 2, 3, 7), (7, 2, 3, 4), {"transBatchA": 1, "transBatchB": 1}),
        ((7, 2, 5), (4, 2, 7), {"transA": 1, "transB": 1, "transBatchA": 1, "transBatchB": 1}),
        ((7,), (3, 4, 7), {"transA": 1, "transB": 1}),
    ],
)
def test_fused_matmul(settings, a, b, fields):
    check_contrib(settings, "FusedMatMul", {"a": randn(*a), "b": randn(*b)}, fed="a b", **fields)


def test_gemm_fast_gelu(settings):
    x, w, bias = randn(2, 5, 7), randn(7, 9), randn(9)
    y = standard("Gelu", {"x": x @ w + bias}, approximate="tanh")
    check_contrib(settings, "GemmFastGelu", {"x": x, "w": w, "bias": bias}, expected={"y": y})


@pytest.mark.parametrize(
    "fields",
    [
        {"activation": "Relu", "transB": 1},
        {"activation": "LeakyRelu", "activation_alpha": 0.2, "alpha": 0.5, "beta": 2.0},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
        {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 1.1},
    ],
)
def test_fused_gemm(settings, fields):
    inputs = {"x": randn(5, 7), "w": randn(7, 7), "bias": randn(7)}
    check_contrib(settings, "FusedGemm", inputs, **fields)


@pytest.mark.parametrize(
    ("has_residual", "fields"),
    [
        (True, {"activation": "Relu"}),
        (False, {"activation": "Tanh"}),
        (False, {"activation": "LeakyRelu", "activation_params": [0.2]}),
        (True, {"activation": "Clip", "activation_params": [-0.5, 2.0]}),
        (False, {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]}),
    ],
)
def test_fused_conv(settings, has_residual, fields):
    inputs = {"x": randn(2, 4, 7, 5), "w": randn(6, 2, 3, 3), "bias": randn(6)}
    inputs["z"] = randn(2, 6, 7, 5) if has_residual else None
    check_contrib(settings, "FusedConv", inputs, fed="x z", group=2, pads=[1] * 4, **fields)


def test_nhwc_conv(settings):
    x, w, bias = randn(2, 4, 7, 5), randn(6, 4, 3, 2), randn(6)
    fields = {"strides": [2, 1], "pads": [1, 0, 1, 1]}
    y = standard("Conv", {"x": x, "w": w, "bias": bias}, **fields)

    x, w, y = (image.transpose(0, 2, 3, 1) for image in (x, w, y))
    inputs = {"x": x, "w": w, "bias": bias}
    check_contrib(settings, "NhwcConv", inputs, expected={"y": y}, **fields)


def test_nhwc_max_pool(settings):
    x = (40 * randn(2, 7, 6, 5)).astype(np.int8)
    check_contrib(settings, "NhwcMaxPool", {"x": x}, kernel_shape=[3, 2], strides=[2, 1])


def test_an_unknown_activation_is_named():
    inputs = {"x": randn(2, 3), "w": randn(3, 3)}
    assert "Wobble" in refusal_of("FusedGemm", inputs, activation="Wobble")


def test_an_activation_without_its_numbers_is_refused():
    inputs = {"x": randn(1, 2, 3, 3), "w": randn(2, 2, 1, 1)}
    assert "activation_params" in refusal_of("FusedConv", inputs, activation="Clip")
