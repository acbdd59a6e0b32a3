"""ChannelNorm: the normalisations of images, with what follows them."""

import numpy as np
import pytest
from support import check, inspect, make_model, node, operators, randn


def norm(kind, channels):
    """The nodes from a to b, and their constants."""
    scale, bias = randn(channels), randn(channels)
    if kind == "batch":
        statistics = {"mean": randn(channels), "variance": abs(randn(channels)) + 0.1}
        nodes = [node("BatchNormalization", "a scale bias mean variance", "b")]
        return nodes, {"scale": scale, "bias": bias} | statistics
    if kind == "instance":
        return [node("InstanceNormalization", "a scale bias", "b")], {"scale": scale, "bias": bias}
    if kind == "group":
        nodes = [node("GroupNormalization", "a scale bias", "b", num_groups=3)]
        return nodes, {"scale": scale, "bias": bias}

    nodes = [
        node("Shape", "a", "shape"),
        node("Reshape", "a groups", "grouped"),
        node("InstanceNormalization", "grouped of_groups of_groups", "normal"),
        node("Reshape", "normal shape", "image"),
        node("Mul", "scale image", "scaled"),
        node("Add", "scaled bias", "b"),
    ]
    constants = {"groups": np.array([0, 3, -1]), "of_groups": randn(3)}
    return nodes, constants | {"scale": scale[:, None, None], "bias": bias[None, :, None, None]}


KINDS = ["batch", "instance", "group", "exported group"]
SIZES = [(2, 5, 7), (1, 67, 71), (3, 1, 2)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("channels", "activation"), [(3, "Relu"), (39, "Tanh")])
def test_an_image_stays_channels_last(kind, channels, activation):
    nodes, constants = norm(kind, channels)
    nodes = [node("Conv", "x w1", "c"), node("Abs", "c", "a"), *nodes]
    nodes += [node(activation, "b", "d"), node("Conv", "d w2", "y")]
    constants |= {"w1": randn(channels, 2, 1, 1), "w2": randn(2, channels, 1, 1)}
    model = make_model(nodes, {"x": ["n", 2, "h", "w"]}, constants=constants, opset=21)

    assert operators(model) == ["FusedConv", "Abs", "ChannelNorm", "FusedConv"]
    assert inspect(model)["steps"][2]["outputs"][0]["layout"] == "channels_last"
    check(model, [{"x": randn(n, 2, h, w)} for n, h, w in SIZES[:2]], threads=3)


@pytest.mark.parametrize("kind", KINDS)
def test_a_planar_image(kind):
    nodes, constants = norm(kind, 6)
    model = make_model(nodes, {"a": ["n", 6, "h", "w"]}, constants=constants, opset=21)
    assert operators(model) == ["ChannelNorm"]
    check(model, [{"a": randn(n, 6, h, w)} for n, h, w in SIZES], threads=3)


def test_a_large_mean_does_not_swamp_the_variance():
    nodes, constants = norm("instance", 6)
    a = np.round(randn(1, 6, 90, 90) * 8) + 4096
    centered = a - a.mean((2, 3), np.float64, keepdims=True)
    normal = centered / np.sqrt(centered.var((2, 3), keepdims=True) + 1e-5)
    b = normal * constants["scale"][:, None, None] + constants["bias"][:, None, None]
    model = make_model(nodes, {"a": list(a.shape)}, constants=constants)
    check(model, {"a": a}, expected={"b": b.astype(np.float32)})


def test_a_constant_that_varies_over_the_pixels_stays_apart():
    nodes, constants = norm("instance", 6)
    nodes += [node("Mul", "b along_width", "y")]
    model = make_model(nodes, {"a": [2, 6, 6, 6]}, constants=constants | {"along_width": randn(6)})
    assert operators(model) == ["ChannelNorm", "Mul"]
    check(model, {"a": randn(2, 6, 6, 6)})
