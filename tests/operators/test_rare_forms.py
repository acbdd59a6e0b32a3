"""Withdrawn operators, and forms of the standard ones that only some exporters write."""

import math
from fractions import Fraction

import numpy as np
import pytest
from one_node import check_refusal
from support import check, ints, make_model, node, randn, refusal

SCALES = [Fraction(text) for text in ["1/3", "2/3", "1/5", "2/5", "3/10", "1/7", "8/5", "13/10"]]
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda x: math.ceil(x - Fraction(1, 2)),
    "round_prefer_ceil": lambda x: math.floor(x + Fraction(1, 2)),
}


def test_nearest_resize_takes_the_pixel_that_the_exact_scale_means(settings):
    length = 210
    x = randn(1, 1, 2, length)
    nodes, constants, expected = [], {}, {}
    for scale in SCALES:
        constants[str(scale)] = np.float32([1, 1, 1, scale])
        outputs = range(int(np.float32(length) * np.float32(scale)))
        for coordinates, offset in {"asymmetric": 0, "half_pixel": Fraction(1, 2)}.items():
            for mode, rounding in ROUNDINGS.items():
                name = f"{coordinates}_{mode}_{float(scale):.2f}"
                fields = {"coordinate_transformation_mode": coordinates, "nearest_mode": mode}
                nodes.append(node("Resize", f"x _ {scale}", name, **fields))
                sources = [rounding((index + offset) / scale - offset) for index in outputs]
                expected[name] = x[..., np.clip(sources, 0, length - 1)]

    model = make_model(nodes, {"x": x}, list(expected), constants=constants)
    check(model, {"x": x}, expected=expected, **settings)


def test_upsample_by_an_inexact_scale(settings):
    x = randn(1, 2, 10, 15)
    model = make_model(node("Upsample", "x", "y", scales=[1.0, 1.0, 1.6, 1.2]), {"x": x}, opset=7)
    expected = x[:, :, np.arange(16) * 5 // 8][..., np.arange(18) * 5 // 6]
    check(model, {"x": x}, expected={"y": expected}, **settings)


def reshape_by(arithmetic, number, rest):
    """Reshapes x to [arithmetic(the length of y, number), *rest]."""
    nodes = [
        node("Shape", "y", "length"),
        node(arithmetic, "length number", "first"),
        node("Concat", "first rest", "target", axis=0),
        node("Reshape", "x target", "reshaped"),
        node("Neg", "reshaped", "z"),
    ]
    constants = {"number": ints([number]), "rest": ints(rest)}
    return make_model(nodes, {"x": ["n", 4], "y": ["m"]}, constants=constants)


@pytest.mark.parametrize(
    ("arithmetic", "number", "rest", "lengths"),
    [
        ("Div", 2, [-1], [4, 1, 6, 0]),
        ("Mul", 1, [2, -1], [3, 0, 1]),
        ("Sub", 2, [4], [8, 2, 1]),
        ("Sub", 2, [0], [1, 2, 8]),
        ("Sub", 1, [2, 3], [5, 0]),
    ],
)
def test_a_computed_0_or_minus_1_keeps_its_meaning(arithmetic, number, rest, lengths, settings):
    sets = [{"x": randn(6, 4), "y": randn(length)} for length in lengths]
    check(reshape_by(arithmetic, number, rest), sets, peer="ort", **settings)


@pytest.mark.parametrize(("length", "words"), [(2, "more than one -1"), (1, "negative size")])
def test_a_computed_shape_that_means_nothing_is_refused(length, words):
    assert words in refusal(reshape_by("Sub", 3, [-1]), {"x": randn(6, 4), "y": randn(length)})


def norm_weights(*shape):
    scale, bias, mean = randn(3, *shape)
    return {"scale": scale, "bias": bias, "mean": mean, "variance": randn(*shape) ** 2 + 0.5}


@pytest.mark.parametrize("statistics_are_read", [False, True])
@pytest.mark.parametrize("opset", [7, 13, 15])
def test_batch_norm_with_the_statistics_of_the_batch(opset, statistics_are_read, settings):
    results = ["y", "running_mean", "running_variance"]
    results += ["batch_mean", "batch_inverse_deviation"] if opset < 14 else []
    fields = {"training_mode": 1} if opset >= 14 else {}
    weights = norm_weights(4)
    nodes = [
        node("Conv", "x w", "image"),
        node("BatchNormalization", ["image", *weights], results, momentum=0.75, **fields),
    ]
    constants = {"w": randn(4, 3, 2, 2), **weights}
    outputs = results if statistics_are_read else "y"
    model = make_model(nodes, {"x": ["n", 3, 5, 6]}, outputs, constants=constants, opset=opset)

    # The peer updates its running statistics in place, so each run needs a new one.
    for batch in (3, 1):
        check(model, {"x": randn(batch, 3, 5, 6) + 1}, peer="ort", **settings)


def test_batch_norm_with_statistics_for_each_pixel(settings):
    weights = norm_weights(4, 5, 6)
    nodes = [
        node("Conv", "x w", "image"),
        node("BatchNormalization", ["image", *weights], "normed", spatial=0),
        node("Relu", "normed", "y"),
    ]
    constants = {"w": randn(4, 3, 1, 1), **weights}
    model = make_model(nodes, {"x": ["n", 3, 5, 6]}, constants=constants, opset=7)
    check(model, {"x": randn(2, 3, 5, 6)}, peer="ort", **settings)


def test_withdrawn_operators(settings):
    nodes = [
        node("Affine", "x", "affine", alpha=1.5, beta=-0.25),
        node("Scale", "x", "scaled", scale=0.3),
        node("ScaledTanh", "x", "tanh", alpha=1.7, beta=0.6),
        node("ParametricSoftplus", "x", "softplus", alpha=0.4, beta=2.0),
        node("ThresholdedRelu", "x", "thresholded", alpha=0.0),
        node("ImageScaler", "x", "image", scale=0.5, bias=[1.0, -2.0, 3.0]),
        node("Crop", "x", "bordered", border=[1, 2, 3, 0]),
        node("Crop", "x", "sized", border=[2, 1, 0, 0], scale=[3, 4]),
        node("DynamicSlice", "x starts ends axes", "sliced"),
        node("DynamicSlice", "x zero limit", "leading"),
        node("MeanVarianceNormalization", "x", "channels"),
        node("MeanVarianceNormalization", "x", "across", across_channels=1),
        node("MeanVarianceNormalization", "x", "centred", normalize_variance=0),
        node("SimplifiedLayerNormalization", "x weights", "rms inverse_rms", epsilon=0.01),
        node("MemcpyToHost", "x", "on_host"),
        node("MemcpyFromHost", "on_host", "back"),
    ]
    inputs = {"x": ["n", 3, "h", 7], "starts": ints([0, 0]), "ends": ints([0, 0])}
    constants = {"axes": ints([3, 2]), "zero": ints([0]), "limit": ints([1]), "weights": randn(7)}
    outputs = [name for each in nodes for name in each.output]
    model = make_model(nodes, inputs, outputs, constants=constants, opset=8)
    sets = [
        {"x": randn(2, 3, 6, 7), "starts": ints([1, -4]), "ends": ints([-1, 99])},
        {"x": randn(1, 3, 4, 7), "starts": ints([0, 1]), "ends": ints([3, 2])},
    ]
    check(model, sets, peer="ort", **settings)


def test_withdrawn_operators_refuse_what_does_not_fit():
    x = randn(1, 3, 4, 4)
    check_refusal("each channel", "ImageScaler", x, bias=[1.0, 2.0], opset=8)
    check_refusal("four entries", "Crop", x, border=[1, 1], opset=8)
    check_refusal("negative size", "Crop", x, border=[3, 0, 2, 0], opset=8)
    check_refusal("past the image", "Crop", x, border=[1, 1, 0, 0], scale=[4, 2], opset=8)


@pytest.mark.parametrize(("axis", "k", "largest"), [(-1, 3, 1), (1, 37, 0), (0, 1, 1)])
def test_top_k_puts_the_earlier_of_equals_first_and_nan_on_top(target, axis, k, largest):
    x = np.round(randn(3, 37, 5) * 2)
    x[1, ::9, 2] = np.nan
    ranks = np.where(np.isnan(x), np.inf, x)
    order = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)

    top = node("TopK", "x k", "values indices", axis=axis, largest=largest)
    model = make_model(top, {"x": x}, constants={"k": ints([k])})
    expected = {"values": np.take_along_axis(x, order, axis), "indices": order}
    check(model, {"x": x}, expected=expected, cpu_fallback="error", **target)
