"""Scales and transposes after a linear layer, and nodes that repeat each other."""

import numpy as np
import pytest
from support import check, inspect, ints, make_model, node, operators, randn, refusal


def channel_mixer(scale):
    """A ConvNeXt block."""
    nodes = [
        node("Conv", "x stem", "image", pads=[1, 1, 1, 1]),
        node("Transpose", "image", "pixels", perm=[0, 2, 3, 1]),
        node("MatMul", "pixels w", "product"),
        node("Add", "product bias", "mixed"),
        node("Transpose", "mixed", "back", perm=[0, 3, 1, 2]),
        node("Mul", "back scale", "scaled"),
        node("Add", "scaled image", "sum"),
        node("Conv", "sum head", "y"),
    ]
    constants = {"stem": randn(8, 5, 3, 3), "w": randn(8, 8), "bias": randn(8), "scale": scale}
    constants["head"] = randn(4, 8, 2, 2)
    return make_model(nodes, {"x": ["n", 5, 8, 8]}, constants=constants)


def test_a_scale_and_a_residual_behind_a_transpose_join_the_layer(target):
    model = channel_mixer(randn(8, 1, 1))
    assert not {"Mul", "Add"} & set(operators(model, **target))
    steps = inspect(model, **target)["steps"]
    assert not [step for step in steps[2:-2] if step["kind"] == "conversion"]
    check(model, [{"x": randn(n, 5, 8, 8)} for n in (1, 3)], **target)


@pytest.mark.parametrize("shape", [(8,), (8, 1), (8, 8, 8), ()])
def test_a_scale_along_other_axes_stays(shape):
    model = channel_mixer(np.asarray(randn(*shape)))
    assert "Mul" in operators(model)
    check(model, {"x": randn(2, 5, 8, 8)})


@pytest.mark.parametrize(("second", "count"), [(2.0, 1), (3.0, 2)])
def test_equal_nodes_run_once(second, count):
    nodes = [node("Pow", "x p", "a"), node("Pow", "x q", "b"), node("Concat", "a b", "y", axis=0)]
    constants = {"p": np.float32(2), "q": np.float32(second)}
    model = make_model(nodes, {"x": [3]}, constants=constants)
    assert operators(model).count("Pow") == count
    check(model, {"x": randn(3)})


def test_random_nodes_and_other_fields_are_not_equal():
    nodes = [node("RandomNormalLike", "x", name) for name in "ab"]
    nodes += [node("Elu", "x", "c", alpha=1.0), node("Elu", "x", "d", alpha=1.0000001)]
    nodes += [node("Concat", "a b c d", "y", axis=0)]
    assert len(operators(make_model(nodes, {"x": [3]}))) == len(nodes)


def test_a_layer_between_reshapes_takes_its_activation(target):
    nodes = [
        node("Reshape", "x flat", "rows"),
        node("Gemm", "rows w bias", "product"),
        node("Reshape", "product restored", "tokens"),
        node("Relu", "tokens", "y"),
    ]
    constants = {"flat": ints([-1, 6]), "restored": ints([-1, 5, 4])}
    constants |= {"w": randn(6, 4), "bias": randn(4)}
    model = make_model(nodes, {"x": ["n", 5, 6]}, constants=constants)
    assert operators(model, **target) == ["FusedLinear"]
    check(model, {"x": randn(3, 5, 6)}, **target)


def test_a_mask_with_a_length_of_its_own_name_is_fused():
    nodes = [
        node("Transpose", "x", "keys", perm=[0, 2, 1]),
        node("MatMul", "x keys", "scores"),
        node("Add", "scores mask", "logits"),
        node("Softmax", "logits", "weights"),
        node("MatMul", "weights x", "y"),
    ]
    model = make_model(nodes, {"x": [2, "seq", 8], "mask": [2, 1, "total"]})
    assert "FusedAttention" in operators(model)
    check(model, [{"x": randn(2, 5, 8), "mask": randn(2, 1, total)} for total in (5, 1)])
    assert "broadcast" in refusal(model, {"x": randn(2, 5, 8), "mask": randn(2, 1, 4)})
