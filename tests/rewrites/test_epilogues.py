"""Convolutions and linear layers absorb what follows them, and LayerNorm the Add before it."""

import numpy as np
import pytest
from graph_builder import Graph
from spellings import ACTIVATIONS, linear
from support import inspect, randn

SHAPES = {"FusedConv": ("batch", 4, 4, 4), "FusedLinear": ("batch", "seq", 4)}


@pytest.fixture(params=SHAPES)
def fused(request):
    return request.param


def layer(g, fused, x):
    """Keeps the input's shape."""
    if fused == "FusedConv":
        return g.Conv(x, randn(4, 4, 3, 3) / 4, randn(4), pads=[1, 1, 1, 1])
    return linear(g, x, 4, 4)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_residual_and_activation_fuse(fused, name):
    g = Graph()
    x = g.input(*SHAPES[fused])
    g.check(ACTIVATIONS[name](g, g.Add(x, layer(g, fused, x))), plan=[fused])


def test_step_names_every_node_that_it_came_from(fused):
    g = Graph()
    x = g.input(*SHAPES[fused])
    model = g.model(g.Relu(g.Add(layer(g, fused, x), x)))
    (step,) = (step for step in inspect(model)["steps"] if step["kind"] == "operator")
    assert sorted(step["source_nodes"]) == sorted(node.name for node in g.nodes)


def test_sum_of_two_layers_fuses_into_one_of_them(fused):
    g = Graph()
    x = g.input(*SHAPES[fused])
    g.check(g.Relu(g.Add(layer(g, fused, x), layer(g, fused, x))), plan=[fused, fused])


def test_value_that_is_an_output_too_ends_the_fusion(fused):
    g = Graph()
    y = layer(g, fused, g.input(*SHAPES[fused]))
    g.check(y, g.Relu(y), plan=[fused, "Relu"])


def test_value_with_two_readers_ends_the_fusion(fused):
    g = Graph()
    y = layer(g, fused, g.input(*SHAPES[fused]))
    g.check(g.Add(y, g.Relu(y)), plan=[fused, "Relu", "Add"])


def test_value_added_to_itself_is_no_residual(fused):
    g = Graph()
    y = layer(g, fused, g.input(*SHAPES[fused]))
    g.check(g.Add(y, y), plan=[fused, "Add"])


def test_nothing_fuses_after_an_activation(fused):
    g = Graph()
    x = g.input(*SHAPES[fused])
    first, second = g.Relu(layer(g, fused, x)), g.Relu(layer(g, fused, x))
    g.check(g.Add(first, x), g.Tanh(second), plan=[fused, fused, "Add", "Tanh"])


def test_second_residual_stays(fused):
    g = Graph()
    x = g.input(*SHAPES[fused])
    g.check(g.Add(g.Add(layer(g, fused, x), x), x), plan=[fused, "Add"])


@pytest.mark.parametrize("widens", [False, True])
def test_add_that_broadcasts_is_no_residual(fused, widens):
    g = Graph()
    narrow, wide = g.input(1, *SHAPES[fused][1:]), g.input(*SHAPES[fused])
    x, other = (narrow, wide) if widens else (wide, narrow)
    g.check(g.Add(layer(g, fused, x), other), plan=[fused, "Add"])


def test_clip_with_a_bound_that_is_data_stays(fused):
    g = Graph()
    y = g.Clip(layer(g, fused, g.input(*SHAPES[fused])), g.input())
    g.check(y, plan=[fused, "Clip"])


def test_clip_with_crossed_bounds_gives_the_upper_one(fused):
    g = Graph()
    g.check(g.Clip(layer(g, fused, g.input(*SHAPES[fused])), 2.0, 1.0), has=[fused])


def test_swish_with_a_slope_is_no_silu(fused):
    g = Graph()
    y = layer(g, fused, g.input(*SHAPES[fused]))
    g.check(g.Mul(y, g.Sigmoid(g.Mul(y, 1.702))), plan=[fused, "Swish"])


@pytest.mark.parametrize("name", ["relu", "relu6", "sigmoid", "gelu_half_last"])
def test_nan_passes_through_a_fused_activation(fused, name):
    g = Graph()
    nans = g.input(*SHAPES[fused], make=lambda *dims: np.sqrt(randn(*dims)))
    y = g.Add(layer(g, fused, g.input(*SHAPES[fused])), nans)
    g.check(ACTIVATIONS[name](g, y), plan=[fused])


@pytest.mark.parametrize("shape", [(4,), (1, 4), (1, 1, 4)])
def test_bias_fuses_into_linear(shape):
    g = Graph()
    y = g.Add(g.MatMul(g.input("batch", "seq", 3), randn(3, 4)), randn(*shape))
    g.check(y, plan=["FusedLinear"])


@pytest.mark.parametrize("shape", [(4, 1), (1, 1, 4), (2, 1, 4)])
def test_constant_that_is_no_bias_stays(shape):
    g = Graph()
    y = g.Add(g.MatMul(g.input(4, 3), randn(3, 4)), randn(*shape))
    g.check(y, plan=["FusedLinear", "Add"])


def test_bias_that_widens_one_column_stays():
    g = Graph()
    y = g.Add(g.MatMul(g.input("batch", 3), randn(3, 1)), randn(4))
    g.check(y, plan=["FusedLinear", "Add"])


def test_vector_times_matrix():
    g = Graph()
    g.check(g.Relu(linear(g, g.input(3), 3, 4)), plan=["FusedLinear"])


@pytest.mark.parametrize("shape", [(4,), (1, 4, 4)])
def test_weights_that_are_no_matrix_stay_a_matmul(shape):
    g = Graph()
    g.check(g.MatMul(g.input("batch", 4), randn(*shape)), plan=["MatMul"])


@pytest.mark.parametrize(
    ("fields", "op"),
    [
        ({}, "FusedLinear"),
        ({"transB": 1}, "FusedLinear"),
        ({"transA": 1}, "Gemm"),
        ({"alpha": 2.0}, "Gemm"),
        ({"beta": 2.0}, "Gemm"),
    ],
)
def test_gemm_becomes_linear_only_without_extras(fields, op):
    g = Graph()
    g.check(g.Gemm(g.input(4, 4), randn(4, 4), randn(4), **fields), plan=[op])


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("keeps_sum", [False, True])
def test_add_fuses_into_layer_norm(bias, keeps_sum):
    g = Graph()
    total = g.Add(g.input("batch", "seq", 7), g.input("batch", "seq", 7))
    y = g.LayerNormalization(total, randn(7), randn(7) if bias else None, epsilon=0.1)
    g.check(*([y, total] if keeps_sum else [y]), plan=["AddLayerNorm"])


def test_add_stays_before_a_layer_norm_whose_scale_needs_the_sum():
    g = Graph()
    total = g.Add(g.input("batch", 7), g.input("batch", 7))
    g.check(g.LayerNormalization(total, g.ReduceMax(total, [0], keepdims=0)), has=["Add"])


def test_add_that_broadcasts_stays_before_layer_norm():
    g = Graph()
    y = g.LayerNormalization(g.Add(g.input("batch", 7), g.input(7)), randn(7))
    g.check(y, plan=["Add", "LayerNormalization"])


def test_add_stays_before_a_layer_norm_over_two_axes_or_with_statistics():
    g = Graph()
    x = g.input("batch", 7, 7)
    wide = g.LayerNormalization(g.Add(x, x), randn(7), axis=1)
    y, center = g.LayerNormalization(g.Add(wide, x), randn(7), outputs=3)[:2]
    g.check(y, center, lacks=["AddLayerNorm"])
