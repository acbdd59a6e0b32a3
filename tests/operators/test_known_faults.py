"""Kinds of fault that users have reported against other engines, on every device and precision."""

import numpy as np
import pytest
from support import check, ints, make_model, node, randn, refusal


def norm_weights(prefix, channels):
    names = [f"{prefix}_{part}" for part in ("scale", "bias", "mean", "variance")]
    return dict(zip(names, [*randn(3, channels), randn(channels) ** 2 + 0.5], strict=True))


def test_fusions_stop_where_they_would_change_the_result(settings):
    """An Add that widens a product, a fused value that is an output, a norm after an activation,
    and two norms after one set of weights."""
    first, second = norm_weights("a", 5), norm_weights("b", 5)
    nodes = [
        node("MatMul", "rows matrix", "product"),
        node("Add", "product wide", "widened"),
        node("MatMul", "rows other_matrix", "linear"),
        node("Add", "linear bias", "biased"),
        node("Relu", "biased", "activated"),
        node("Conv", "image kernel", "conv1"),
        node("Relu", "conv1", "relu"),
        node("BatchNormalization", ["relu", *first], "after_relu"),
        node("Conv", "image kernel", "conv2"),
        node("BatchNormalization", ["conv2", *first], "normed_a"),
        node("Conv", "image kernel", "conv3"),
        node("BatchNormalization", ["conv3", *second], "normed_b"),
    ]
    inputs = {"rows": randn(1, 7), "image": randn(2, 3, 6, 7)}
    constants = {"matrix": randn(7, 5), "other_matrix": randn(7, 5), "wide": randn(3, 4, 5)}
    constants |= {"bias": randn(5), "kernel": randn(5, 3, 3, 3), **first, **second}
    outputs = "widened biased activated after_relu normed_a normed_b"
    check(make_model(nodes, inputs, outputs, constants=constants), inputs, **settings)


def test_windows_at_the_border(settings):
    """A last window that lies wholly in the padding is dropped, SAME counts the dilation, and
    zeros that are padded in take part in a maximum."""
    nodes = [
        node("MaxPool", "x", "dropped", kernel_shape=[1, 2], strides=[3, 3], ceil_mode=1),
        node("Conv", "x w", "same", dilations=[2, 3], auto_pad="SAME_LOWER"),
        node("Pad", "x pads", "padded"),
        node("MaxPool", "padded", "pooled", kernel_shape=[2, 2]),
    ]
    x, w = -np.abs(randn(1, 2, 6, 9)), randn(3, 2, 2, 3)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view
    dilated = windows(np.pad(x, [(0, 0), (0, 0), (1, 1), (3, 3)]), (3, 7), (2, 3))[..., ::2, ::3]
    expected = {
        "dropped": np.maximum(x[..., ::3, 0::3], x[..., ::3, 1::3]),
        "same": np.einsum("nchwij,mcij->nmhw", dilated, w),
        "pooled": windows(padded, (2, 2), (2, 3)).max((4, 5)),
    }
    constants = {"w": w, "pads": ints([0, 0, 1, 1] * 2)}
    model = make_model(nodes, {"x": x}, list(expected), constants=constants, opset=22)
    check(model, {"x": x}, expected=expected, **settings)


def test_an_initializer_that_is_an_input_can_be_overridden(settings):
    x, default, given = randn(3, 5)
    nodes = [node("Abs", "w", "size"), node("Mul", "x size", "y")]
    model = make_model(nodes, {"x": x, "w": default}, constants={"w": default})
    expected = [{"y": x * abs(w)} for w in (default, given, default)]
    check(model, [{"x": x}, {"x": x, "w": given}, {"x": x}], expected=expected, **settings)


def test_every_run_reads_its_own_input(settings):
    model = make_model(node("Tanh", "x", "y"), {"x": ["n", 3]})
    check(model, [{"x": randn(n, 3)} for n in (2, 2, 5, 2)], **settings)


def test_a_variance_beyond_float16s_range(settings):
    nodes = [
        node("ReduceMean", "x", "mean", axes=[-1]),
        node("Sub", "x mean", "centred"),
        node("Mul", "centred centred", "squares"),
        node("ReduceMean", "squares", "variance", axes=[-1]),
        node("Add", "variance epsilon", "safe"),
        node("Sqrt", "safe", "deviation"),
        node("Div", "centred deviation", "y"),
    ]
    x = randn(3, 67) * 2000
    model = make_model(nodes, {"x": x}, constants={"epsilon": np.float32(1e-5)}, opset=13)
    check(model, {"x": x}, **settings)


def test_ties_are_quantised_to_even(settings):
    x = np.float32([-1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 999, -999])
    constants = {"scale": np.float32(0.5), "zero": np.int8(1)}
    model = make_model(node("QuantizeLinear", "x scale zero", "y"), {"x": x}, constants=constants)
    check(model, {"x": x}, expected={"y": np.int8([-1, -1, 1, 1, 3, 3, 127, -128])}, **settings)


def test_a_reduction_of_nothing_gives_its_identity(settings):
    identities = {"Max": -np.inf, "Min": np.inf, "Sum": 0, "Prod": 1, "LogSumExp": -np.inf}
    nodes = [node(f"Reduce{kind}", "x axes", kind, keepdims=0) for kind in identities]
    model = make_model(nodes, {"x": [3, "n"]}, list(identities), constants={"axes": ints([1])})
    expected = {kind: np.full(3, value, np.float32) for kind, value in identities.items()}
    check(model, {"x": randn(3, 0)}, expected=expected, **settings)


def test_coordinate_modes_are_told_apart(settings):
    modes = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    nodes = [
        node("Resize", "x _ _ sizes", mode, mode="linear", coordinate_transformation_mode=mode)
        for mode in modes
    ]
    x = randn(1, 2, 5, 4)
    model = make_model(nodes, {"x": x}, modes, constants={"sizes": ints([1, 2, 1, 9])})
    check(model, {"x": x}, **settings)


def test_shape_arithmetic_on_scalars(settings):
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape last", "width"),
        node("Div", "width two", "half"),
        node("Unsqueeze", "half zero", "halves"),
        node("Concat", "rest halves", "target", axis=0),
        node("Reshape", "x target", "y"),
    ]
    constants = {"last": ints(-1), "two": ints(2), "zero": ints([0]), "rest": ints([-1])}
    model = make_model(nodes, {"x": ["n", "w"]}, constants=constants)
    check(model, [{"x": randn(3, 4)}, {"x": randn(1, 10)}], **settings)


def test_a_backward_slice_reaches_the_first_element(settings):
    constants = {
        "start": ints([-1]),
        "end": ints([-(2**63)]),
        "axis": ints([1]),
        "step": ints([-2]),
    }
    model = make_model(node("Slice", ["x", *constants], "y"), {"x": [2, "n"]}, constants=constants)
    sets = [{"x": randn(2, n)} for n in (5, 1, 4)]
    check(model, sets, expected=[{"y": one["x"][:, ::-2]} for one in sets], **settings)


@pytest.mark.parametrize(("opset", "axes"), [(11, (1, 2)), (13, (1,))])
def test_softmax_has_its_versions_meaning(opset, axes, settings):
    x = randn(2, 3, 5)
    model = make_model(node("Softmax", "x", "y", axis=1), {"x": x}, opset=opset)
    check(
        model, {"x": x}, expected={"y": np.exp(x) / np.exp(x).sum(axes, keepdims=True)}, **settings
    )


def test_a_bias_of_the_wrong_length_is_refused():
    constants = {"w": randn(3, 2, 1, 1), "b": randn(12)}
    model = make_model(
        node("Conv", "x w b", "y", name="first"), {"x": [1, 2, 4, 4]}, constants=constants
    )
    message = refusal(model)
    assert "'first'" in message and "one element for each output channel" in message
