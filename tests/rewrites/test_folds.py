"""BatchNorm, scales, shifts and padding fold into the layer beside them."""

import numpy as np
import pytest
from graph_builder import Graph, batch_norm, positive
from support import check, operators, randn


def conv(g, bias=True, **attributes):
    """Its output is [batch, 4, 4, 4], so that a constant fits the wrong axis too."""
    weights = randn(4, 2 // attributes.get("group", 1), 3, 3)
    return g.Conv(g.input("batch", 2, 6, 6), weights, randn(4) if bias else None, **attributes)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("group", [1, 2])
def test_batch_norm_folds_into_conv(bias, group):
    g = Graph()
    g.check(batch_norm(g, conv(g, bias, group=group), 4), plan=["FusedConv"])


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("bias_shape", [(), (4,), (1, 4)])
def test_batch_norm_folds_into_gemm(transposed, bias_shape):
    g = Graph()
    y = g.Gemm(g.input("batch", 4), randn(4, 4), randn(*bias_shape), transB=transposed, beta=0.5)
    g.check(batch_norm(g, y, 4), plan=["FusedLinear"])


def test_batch_norm_stays_after_a_gemm_whose_bias_varies_by_row():
    g = Graph()
    y = g.Gemm(g.input(4, 4), randn(4, 4), randn(4, 1))
    g.check(batch_norm(g, y, 4), has=["BatchNormalization"])


def test_batch_norm_stays_after_an_activation():
    g = Graph()
    g.check(batch_norm(g, g.Relu(conv(g)), 4), plan=["FusedConv", "ChannelNorm"])


def test_batch_norm_stays_if_its_input_is_an_output_too():
    g = Graph()
    y = conv(g)
    g.check(y, batch_norm(g, y, 4), plan=["FusedConv", "ChannelNorm"])


def test_shared_weights_fold_apart():
    g = Graph()
    x, weights, bias = (
        g.input("batch", 2, 6, 6),
        g.constant(randn(4, 2, 3, 3)),
        g.constant(randn(4)),
    )
    first, second, third = (g.Conv(x, weights, bias) for _ in range(3))
    g.check(batch_norm(g, first, 4), batch_norm(g, second, 4), third, plan=["FusedConv"] * 3)


def test_weights_that_an_input_may_override_are_not_folded():
    g = Graph()
    weights = g.input(4, 2, 3, 3)
    g.constants[weights] = randn(4, 2, 3, 3)
    y = g.Conv(g.input("batch", 2, 6, 6), weights)
    g.check(batch_norm(g, y, 4), has=["ChannelNorm"])


@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div"])
@pytest.mark.parametrize("shape", [(), (4, 1, 1), (1, 4, 1, 1)])
def test_scale_or_shift_folds(op, shape):
    g = Graph()
    g.check(g.add(op, conv(g), positive(*shape)), plan=["FusedConv"])


def test_constant_on_the_left_folds_unless_it_is_a_dividend():
    g = Graph()
    y = g.Sub(randn(4, 1, 1), g.Mul(randn(4, 1, 1), conv(g)))
    g.check(g.Div(positive(4, 1, 1), g.Add(100.0, y)), plan=["FusedConv", "Div"])


@pytest.mark.parametrize("shape", [(4,), (4, 1), (4, 4, 1), (1, 1, 4, 1, 1), (1, 1, 1, 1, 1)])
def test_scale_along_another_axis_or_of_a_higher_rank_stays(shape):
    g = Graph()
    g.check(g.Mul(conv(g), randn(*shape)), plan=["FusedConv", "Mul"])


def test_division_by_zero_stays():
    g = Graph()
    g.check(g.Div(conv(g), np.float32([1, 0, 2, 3]).reshape(4, 1, 1)), has=["Div"])


PADS = [0, 0, 1, 2, 0, 0, 0, 3]

FOLDED_PADS = {
    "inputs": (21, lambda g, x: g.Pad(x, PADS)),
    "explicit_zero": (21, lambda g, x: g.Pad(x, PADS, 0.0)),
    "axes": (21, lambda g, x: g.Pad(x, [2, 1, 0, 3], None, [-1, 2])),
    "fields": (10, lambda g, x: g.Pad(x, pads=PADS)),
}

KEPT_PADS = {
    "ones": (21, lambda g, x: g.Pad(x, PADS, 1.0)),
    "ones_as_a_field": (10, lambda g, x: g.Pad(x, pads=PADS, value=1.0)),
    "edge": (21, lambda g, x: g.Pad(x, PADS, mode="edge")),
    "crop": (21, lambda g, x: g.Pad(x, [0, 0, -1, 0, 0, 0, 0, 1])),
    "batch": (21, lambda g, x: g.Pad(x, [1, 0, 1, 1, 0, 0, 1, 1])),
}


@pytest.mark.parametrize("name", FOLDED_PADS | KEPT_PADS)
def test_only_spatial_zeros_fold_into_conv(name):
    opset, pad = (FOLDED_PADS | KEPT_PADS)[name]
    g = Graph(opset)
    y = g.Conv(pad(g, g.input("batch", 2, 6, 6)), randn(4, 2, 3, 3), pads=[1, 0, 0, 1])
    g.check(y, plan=["FusedConv"] if name in FOLDED_PADS else ["Pad", "FusedConv"], peer="ort")


@pytest.mark.parametrize(("auto_pad", "folds"), [("VALID", True), ("SAME_UPPER", False)])
def test_pad_before_automatic_padding(auto_pad, folds):
    g = Graph()
    y = g.Conv(g.Pad(g.input("batch", 2, 6, 6), PADS), randn(4, 2, 3, 3), auto_pad=auto_pad)
    assert ("Pad" not in g.check(y, peer="ort")) == folds


def test_pad_stays_before_max_pool():
    g = Graph()
    negative = g.input("batch", 2, 6, 6, make=lambda *dims: -positive(*dims))
    y = g.MaxPool(g.Pad(negative, [0, 0, 1, 1, 0, 0, 1, 1]), kernel_shape=[2, 2])
    g.check(y, plan=["Pad", "MaxPool"])


def test_nothing_folds_without_optimisation():
    g = Graph()
    model = g.model(g.Relu(batch_norm(g, conv(g), 4)))
    assert operators(model, optimize=False) == ["Conv", "BatchNormalization", "Relu"]
    check(model, g.feeds(), optimize=False)
