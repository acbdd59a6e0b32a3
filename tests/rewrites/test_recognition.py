"""Spelled-out activations and normalisations become one standard operator."""

import numpy as np
import pytest
from graph_builder import Graph
from onnx import TensorProto
from spellings import (
    SPELLED_ACTIVATIONS,
    erf_gate,
    layer_norm,
    mean,
    normalize,
    root_mean_square,
    tanh_gate,
)
from support import check, ints, make_model, node, operators, randn

NEAR_MISSES = {
    "other_factor": lambda g, x, _: g.Mul(g.Mul(x, erf_gate(g, x)), 0.51),
    "other_divisor": lambda g, x, _: g.Mul(g.Mul(x, erf_gate(g, x, divisor=1.41)), 0.5),
    "other_offset": lambda g, x, _: g.Mul(g.Mul(x, erf_gate(g, x, one=2.0)), 0.5),
    "other_cubic": lambda g, x, _: g.Mul(g.Mul(x, tanh_gate(g, x, cubic=0.05)), 0.5),
    "gelu_gates_another": lambda g, x, other: g.Mul(g.Mul(other, erf_gate(g, x)), 0.5),
    "inverted_half": lambda g, x, _: g.Div(0.5, g.Mul(x, erf_gate(g, x))),
    "factor_widens": lambda g, x, _: g.Mul(g.Mul(x, erf_gate(g, x)), np.float32([[[0.5]]])),
    "sigmoid_gates_another": lambda g, x, other: g.Mul(other, g.Sigmoid(x)),
    "default_hard_sigmoid": lambda g, x, _: g.Mul(x, g.HardSigmoid(x)),
    "other_clip": lambda g, x, _: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 4.0)), 6.0),
}

NORMS = ["LayerNormalization", "RMSNormalization"]


@pytest.mark.parametrize("name", SPELLED_ACTIVATIONS)
def test_activation_is_recognised(name):
    op, spell = SPELLED_ACTIVATIONS[name]
    g = Graph()
    g.check(spell(g, g.input("batch", 50)), plan=[op])


def test_gelu_of_a_scaled_value_keeps_that_scale():
    g = Graph()
    x = g.Mul(g.input("batch", 50), 0.5)
    g.check(g.Mul(g.Mul(x, erf_gate(g, x)), 0.5), plan=["Mul", "Gelu"])


def test_quick_gelu_is_a_swish():
    g = Graph()
    x = g.input("batch", 50)
    g.check(g.Mul(x, g.Sigmoid(g.Mul(1.702, x))), plan=["Swish"])


def test_step_of_a_pattern_that_is_an_output_too_is_still_computed():
    g = Graph()
    x = g.input("batch", 50)
    gate = erf_gate(g, x)
    g.check(gate, g.Mul(g.Mul(x, gate), 0.5), has=["Erf"])


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_miss_stays(name):
    g = Graph()
    y = NEAR_MISSES[name](g, g.input("batch", 50), g.input("batch", 50))
    g.check(y, lacks=["Gelu", "Swish", "HardSwish"])


@pytest.mark.parametrize("opset", [11, 21])
def test_layer_norm_is_recognised(opset):
    g = Graph(opset)
    g.check(layer_norm(g, g.input("batch", "seq", 7), 7), plan=["LayerNormalization"])


def test_a_16_bit_norm_loses_its_casts_and_takes_its_weights():
    g = Graph()
    x = g.input("batch", 7, dtype=np.float16, make=lambda *dims: np.float16(900 * randn(*dims)))
    normalised = g.Cast(normalize(g, g.Cast(x, to=TensorProto.FLOAT)), to=TensorProto.FLOAT16)
    g.check(g.Mul(np.float16(randn(7)), normalised), plan=["LayerNormalization"])


def test_layer_norm_over_two_axes_without_weights():
    g = Graph()
    g.check(normalize(g, g.input("batch", 2, 3, 4), axes=(2, 3)), plan=["LayerNormalization"])


def test_layer_norm_that_subtracts_the_mean_twice():
    g = Graph()
    x = g.input("batch", 7)
    center = mean(g, x)
    y = g.Div(g.Sub(x, center), root_mean_square(g, g.Sub(x, center)))
    g.check(y, plan=["LayerNormalization"])


def test_weights_along_another_axis_stay_outside_the_norm():
    g = Graph()
    y = g.Mul(normalize(g, g.input("batch", 7, 7)), randn(7, 1))
    g.check(y, plan=["LayerNormalization", "Mul"])


def test_weights_stay_outside_a_norm_that_is_an_output_too():
    g = Graph()
    y = normalize(g, g.input("batch", 7))
    g.check(y, g.Mul(y, randn(7)), plan=["LayerNormalization", "Mul"])


@pytest.mark.parametrize(
    "divide",
    [
        lambda g, x, root: g.Div(x, root),
        lambda g, x, root: g.Mul(x, g.Reciprocal(root)),
        lambda g, x, root: g.Mul(g.Div(1.0, root), x),
    ],
    ids=["div", "reciprocal", "one_over"],
)
def test_rms_norm_is_recognised(divide):
    g = Graph()
    x = g.input("batch", "seq", 7)
    g.check(g.Mul(randn(7), divide(g, x, root_mean_square(g, x))), plan=["RMSNormalization"])


def test_norm_over_a_middle_axis_stays():
    g = Graph()
    g.check(normalize(g, g.input("batch", 7, 7), axes=(1,)), lacks=NORMS)


def test_mean_and_variance_over_different_axes_make_no_layer_norm():
    g = Graph()
    x = g.input("batch", 7, 7)
    deviation = g.Sub(x, mean(g, x, axes=(1, 2)))
    g.check(g.Div(deviation, root_mean_square(g, deviation)), lacks=["LayerNormalization"])


def test_mean_that_drops_its_axis_makes_no_norm():
    g = Graph()
    x = g.input(7, 7)
    g.check(g.Div(x, g.Sqrt(g.Add(mean(g, g.Mul(x, x), keepdims=0), 0.01))), lacks=NORMS)


def test_variance_of_another_tensor_makes_no_norm():
    g = Graph()
    g.check(g.Div(g.input("batch", 7), root_mean_square(g, g.input("batch", 7))), lacks=NORMS)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("sum_axis", [1, 2])
def test_a_softmax_is_recognised_if_its_axes_agree(op, sum_axis):
    nodes = [
        node("ReduceMax", "x max_axes", "top"),
        node("Sub", "x top", "shifted"),
        node("Exp", "shifted", "weights"),
        node("ReduceSum", "weights sum_axes", "total"),
    ]
    if op == "Softmax":
        nodes += [node("Div", "weights total", "y")]
    else:
        nodes += [node("Log", "total", "log"), node("Sub", "shifted log", "y")]
    constants = {"max_axes": ints([1]), "sum_axes": ints([sum_axis])}
    model = make_model(nodes, {"x": ["n", 5, 7]}, constants=constants)

    assert (operators(model) == [op]) == (sum_axis == 1)
    check(model, {"x": randn(3, 5, 7)})
