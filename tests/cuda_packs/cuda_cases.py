"""Small models that the CUDA packs must run without the CPU, by family.

Each family yields pairs of a model and its inputs.
"""

import numpy as np
from onnx import TensorProto
from support import ints, make_model, node, randn


def single(op, *inputs, constants=(), outputs="y", opset=21, **attributes):
    """One node. The arrays in `constants` follow the inputs, and None leaves one out."""
    feeds = {f"x{i}": array for i, array in enumerate(inputs)}
    names = ["" if array is None else f"c{i}" for i, array in enumerate(constants)]
    fixed = {name: array for name, array in zip(names, constants, strict=True) if name}
    step = node(op, [*feeds, *names], outputs, **attributes)
    return make_model(step, feeds, constants=fixed, opset=opset), feeds


def after_convolution(op, constants=(), twice=False, **attributes):
    """The operator reads a channels-last tensor."""
    names = [f"c{i}" for i in range(len(constants))]
    nodes = [
        node("Conv", "x w", "a", pads=[1, 1, 1, 1]),
        node(op, ["a", *(["a"] if twice else []), *names], "y", **attributes),
    ]
    feeds = {"x": randn(2, 3, 7, 6)}
    fixed = {"w": randn(8, 3, 3, 3) / 5, **dict(zip(names, constants, strict=True))}
    return make_model(nodes, feeds, "y a", constants=fixed), feeds


def chain():
    nodes = [
        node("Sub", "half x", "a"),
        node("Softplus", "a", "b"),
        node("Tanh", "b", "c"),
        node("Mul", "x c", "d"),
        node("Div", "d wide", "e"),
        node("Sub", "gate e", "f"),
        node("Relu", "f", "y"),
    ]
    constants = {"half": np.float32(0.5), "wide": np.abs(randn(5, 1)) + 1}
    return make_model(nodes, {"x": [3, 5, 8], "gate": [3, 1, 8]}, constants=constants)


def whole_numbers(*shape, dtype=np.int64):
    return (randn(*shape) * 3).astype(dtype)


def elementwise():
    x = randn(3, 5, 8)
    for op in ["Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "Gelu", "Abs"]:
        yield single(op, x)
    for op in ["Neg", "Exp", "Erf", "Sin", "Cos", "Softplus", "Sum"]:
        yield single(op, randn(7, 3))
    for op in ["Sign", "Atan", "Softsign", "Mish", "Elu", "Selu"]:
        yield single(op, x, opset=18)
    for op in ["Sqrt", "Log", "Reciprocal"]:
        yield single(op, np.abs(x) + 0.5)
    for op in ["Floor", "Ceil", "Round"]:
        yield single(op, whole_numbers(9, dtype=np.float32) / 4)
    yield single("Gelu", x, approximate="tanh")
    yield single("Clip", x, constants=[None, np.float32(0.5)])
    yield single("Clip", x, min=-0.5, opset=10)
    for op in ["Add", "Sub", "Mul", "Min", "Max"]:
        yield single(op, randn(3, 1, 8), randn(5, 1))
        yield single(op, whole_numbers(4, 3), whole_numbers(3))
    yield single("Div", x, constants=[np.float32(3)])
    yield single("Pow", np.abs(x), constants=[np.float32(1.5)])
    yield single("Pow", x, constants=[np.int64(3)])
    yield single("Mod", whole_numbers(40), constants=[ints([[3], [-4]])])
    yield single("Mod", whole_numbers(40), constants=[np.int64(-4)], fmod=1)
    yield single("PRelu", x, constants=[randn(5, 1)])
    yield single("Sum", randn(8), randn(5, 1), x)
    for op in ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]:
        yield single(op, whole_numbers(4, 1, 5), whole_numbers(3, 1))
    for op in ["And", "Or", "Xor"]:
        yield single(op, randn(4, 1) > 0, randn(5) > 0)
    yield single("Not", x > 0)
    yield single("IsNaN", np.float32([1, np.nan, np.inf]))
    yield single("Where", randn(5, 1) > 0, x, constants=[np.float32(-np.inf)])
    yield single("Cast", whole_numbers(9), to=TensorProto.FLOAT)
    yield single("Cast", whole_numbers(9), to=TensorProto.BOOL)
    yield single("Cast", whole_numbers(9, dtype=np.float32), to=TensorProto.INT32)
    yield single("Cast", x, to=TensorProto.FLOAT16)
    for axis in [-1, 0]:
        classes = [np.int64(5), np.float32([-1, 2])]
        yield single("OneHot", whole_numbers(4, 9), constants=classes, axis=axis)
    yield after_convolution("Mul", [randn(8, 1, 1)])
    yield after_convolution("Sub", [randn(7, 6)])
    yield chain(), {"x": x, "gate": randn(3, 1, 8)}


def movement():
    x = randn(2, 3, 4, 8)
    yield single("Transpose", x, perm=[0, 2, 1, 3])
    yield single("Transpose", whole_numbers(3, 4, 5))
    yield single("Reshape", x, constants=[ints([0, -1])])
    yield single("Slice", x, constants=[ints([-1, 1]), ints([-99, 7]), ints([1, 3]), ints([-2, 3])])
    yield single("Expand", randn(3, 1), constants=[ints([2, 1, 5])])
    yield single("Concat", x, randn(2, 0, 4, 8), randn(2, 1, 4, 8), axis=1)
    yield single("Split", x, constants=[ints([3, 5])], outputs="y z", axis=-1)
    yield single("Pad", x, constants=[ints([0, 1, 2, 0, 1, 0, 0, 3]), np.float32(2.5)])
    yield single("Gather", x, ints([[2, -1], [0, 0]]), axis=1)
    yield single("Gather", x, np.int32(-3), axis=3)
    yield single("GatherElements", randn(3, 4), ints([[3, 0], [1, 1], [-1, 2]]), axis=1)
    yield single("GatherND", x, ints([[[2, 3]], [[0, 1]]]), batch_dims=1)
    yield after_convolution("Concat", twice=True, axis=1)
    yield after_convolution("Transpose", perm=[0, 2, 3, 1])
    yield after_convolution("Slice", [ints([1, 2]), ints([6, 5]), ints([1, 2])])
    yield after_convolution("Pad", [ints([0, 0, 1, 2, 0, 1, 0, 1])])
    yield after_convolution("Flatten")
    yield after_convolution("Reshape", [ints([2, 8, 42])])
    yield single("Transpose", randn(3, 45, 70), perm=[0, 2, 1])
    yield single("Tile", x, constants=[ints([2, 1, 3, 2])])
    for upper, diagonal in [(0, 0), (1, 2), (1, -1)]:
        yield single("Trilu", x, constants=[np.int64(diagonal)], upper=upper)
    yield single("SpaceToDepth", x, blocksize=2)
    for mode in ["DCR", "CRD"]:
        yield single("DepthToSpace", randn(2, 18, 3, 4), blocksize=3, mode=mode)
        yield after_convolution("DepthToSpace", blocksize=2, mode=mode)
    yield single("ScatterND", x, ints([[1, 2], [0, -3]]), randn(2, 4, 8))
    yield single("ScatterElements", randn(3, 4), ints([[3, 0], [1, 2]]), randn(2, 2), axis=1)
    repeated = np.arange(900).reshape(3, 300) * 7 % 4
    yield single("ScatterElements", randn(3, 4), repeated, randn(3, 300), axis=1)


def resampling():
    x = randn(2, 3, 5, 8)
    for mode in ["reflect", "edge", "wrap"]:
        yield single("Pad", x, constants=[ints([0, 0, 2, 3, 0, 0, 1, 4])], mode=mode)
        yield after_convolution("Pad", [ints([0, 0, 1, 2, 0, 0, 3, 0])], mode=mode)
    for mode in ["nearest", "linear", "cubic"]:
        yield single("Resize", x, constants=[None, np.float32([1, 1, 2, 2])], mode=mode)
        yield single(
            "Resize",
            x,
            constants=[None, None, ints([2, 3, 8, 5])],
            mode=mode,
            coordinate_transformation_mode="align_corners",
        )
        yield after_convolution("Resize", [np.float32([]), np.float32([1, 1, 3, 2])], mode=mode)
    for scales in [[1, 1, 0.6, 1], [1, 1, 1.7, 0.5]]:
        for mode in ["nearest", "linear"]:
            yield after_convolution("Resize", [np.float32([]), np.float32(scales)], mode=mode)
    as_in_pytorch = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    for scales in [[1, 1, 2, 2], [1, 2, 1, 3], [1, 1, 2.1, 2]]:
        yield after_convolution("Resize", [np.float32([]), np.float32(scales)], **as_in_pytorch)
    yield single("Resize", x, constants=[None, np.float32([1, 1, 1, 1])])


def exported_group_norm(x, groups):
    """As PyTorch writes it, after a pooling of one pixel that only changes the layout."""
    nodes = [
        node("MaxPool", "x", "image", kernel_shape=[1] * (x.ndim - 2)),
        node("Reshape", "image grouped", "rows"),
        node("InstanceNormalization", "rows ones zeros", "normal"),
        node("Reshape", "normal shape", "back"),
        node("Mul", "back gain", "scaled"),
        node("Relu", "scaled", "y"),
    ]
    constants = {"grouped": ints([0, groups, -1]), "shape": ints(x.shape)}
    constants |= {"ones": np.ones(groups, x.dtype), "zeros": np.zeros(groups, x.dtype)}
    constants["gain"] = randn(x.shape[1], *[1] * (x.ndim - 2), dtype=x.dtype)
    return make_model(nodes, {"x": x}, constants=constants), {"x": x}


def statistics():
    x = randn(2, 5, 4, 8)
    for kind in ["Sum", "Mean", "Max", "Min", "Prod", "SumSquare", "L1", "L2"]:
        yield single(f"Reduce{kind}", x + 1, constants=[ints([1])], keepdims=0)
    yield single("ReduceSum", whole_numbers(300, 7))
    yield single("ReduceLogSum", np.abs(x), constants=[ints([1, 3])])
    yield single("ReduceLogSumExp", randn(3, 5000) * 30, constants=[ints([1])])
    for axes in [[1], [2], [2, 3], [0, 3]]:
        for keepdims in [0, 1]:
            yield after_convolution("ReduceMean", [ints(axes)], keepdims=keepdims)
    for op in ["GlobalAveragePool", "GlobalMaxPool"]:
        yield single(op, x)
        yield after_convolution(op)
    for op in ["MaxPool", "AveragePool"]:
        yield single(op, randn(2, 3, 11), kernel_shape=[3], strides=[2])
        yield after_convolution(op, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
        yield single(op, x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    yield single(
        "AveragePool",
        x,
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1, 1, 1, 1],
        ceil_mode=1,
        count_include_pad=1,
    )
    yield single("Softmax", x, axis=1)
    yield single("Softmax", x, axis=2, opset=11)
    yield single("LogSoftmax", randn(3, 1000))
    yield single("LayerNormalization", x, constants=[randn(4, 8), randn(4, 8)], axis=2)
    yield single("LayerNormalization", randn(3, 77), constants=[randn(77)])
    yield single("InstanceNormalization", x, constants=[randn(5), randn(5)])
    yield single("GroupNormalization", randn(2, 6, 7), constants=[randn(6), randn(6)], num_groups=2)
    yield after_convolution("InstanceNormalization", [randn(8), randn(8)])
    yield after_convolution("GroupNormalization", [randn(8), randn(8)], num_groups=2)
    yield exported_group_norm(randn(1, 96, 50, 47) + 3, groups=32)
    yield exported_group_norm(randn(3, 10, 700), groups=5)
    yield exported_group_norm(randn(2, 16, 9, 9, dtype=np.float16), groups=4)
    yield single("ArgMax", whole_numbers(3, 500, dtype=np.float32), axis=1)
    yield single("ArgMin", whole_numbers(9, 4, dtype=np.int32), keepdims=0, select_last_index=1)
    yield single("CumSum", whole_numbers(3, 70), constants=[np.int64(-1)])
    yield single("CumSum", x, constants=[np.int64(1)], exclusive=1, reverse=1)
    batch_norm = [randn(8), randn(8), randn(8), np.abs(randn(8)) + 0.5]
    yield single("BatchNormalization", randn(2, 8, 5), constants=batch_norm)
    yield after_convolution("BatchNormalization", batch_norm)


def convolutions():
    x = randn(2, 16, 9, 11)
    yield single("Conv", x, constants=[randn(24, 16, 3, 3), randn(24)], pads=[1, 1, 1, 1])
    yield single("Conv", x, constants=[randn(7, 16, 1, 1)], strides=[2, 3])
    yield single("Conv", x, constants=[randn(8, 16, 3, 2)], dilations=[2, 1], pads=[0, 1, 2, 0])
    yield single("Conv", x, constants=[randn(16, 1, 3, 3), randn(16)], group=16, pads=[1] * 4)
    yield single("Conv", x, constants=[randn(32, 1, 3, 3)], group=16)
    yield single("Conv", x, constants=[randn(8, 4, 3, 3)], group=4, auto_pad="SAME_LOWER")
    yield single("Conv", x, constants=[randn(48, 8, 3, 3), randn(48)], group=2, pads=[1] * 4)
    yield single("Conv", randn(1, 3, 40, 40), constants=[randn(16, 3, 7, 7)], strides=[2, 2])
    yield single("Conv", randn(1, 1, 6, 6), constants=[randn(1, 1, 3, 3)])
    yield single("Conv", randn(2, 8, 30), constants=[randn(16, 8, 5)], strides=[2])
    yield single("Conv", x, randn(8, 16, 3, 3), randn(8))
    yield single("Conv", x, randn(16, 1, 3, 3), group=16)
    yield single("Conv", x.astype(np.float16), constants=[randn(8, 16, 3, 3, dtype=np.float16)])
    yield single("Conv", randn(2, 3, 32, 48), constants=[randn(24, 3, 16, 16)], strides=[16, 16])
    up = {"strides": [2, 3], "pads": [1, 0, 1, 2], "output_padding": [1, 0]}
    yield single("ConvTranspose", x, constants=[randn(16, 8, 3, 4), randn(8)], **up)
    yield single("ConvTranspose", x, constants=[randn(16, 3, 2, 2)], group=2, dilations=[2, 1])
    yield single("ConvTranspose", x, constants=[randn(16, 1, 4, 4)], group=16, strides=[2, 2])
    yield single("ConvTranspose", x, constants=[randn(16, 8, 2, 3), randn(8)], strides=[2, 3])
    yield single("ConvTranspose", randn(2, 8, 9), constants=[randn(8, 3, 4)], strides=[4])
    yield single("ConvTranspose", randn(1, 8, 20), constants=[randn(8, 8, 16)], strides=[8])


def volumes():
    x = randn(2, 16, 5, 9, 7)
    same = {"pads": [1] * 6}
    uneven = {"strides": [2, 1, 3], "dilations": [1, 2, 1], "pads": [0, 1, 2, 1, 0, 1]}
    yield single("Conv", x, constants=[randn(24, 16, 3, 3, 3), randn(24)], **same)
    yield single("Conv", x, constants=[randn(7, 16, 2, 3, 2)], **uneven)
    yield single("Conv", x, constants=[randn(8, 16, 1, 3, 3)], pads=[0, 1, 1] * 2)
    yield single("Conv", x, constants=[randn(8, 16, 3, 1, 1), randn(8)], strides=[2, 1, 1])
    yield single("Conv", x, constants=[randn(8, 16, 1, 1, 1)], strides=[2, 2, 2])
    yield single("Conv", x, constants=[randn(16, 1, 3, 3, 3), randn(16)], group=16, **same)
    yield single("Conv", x[:, :5], constants=[randn(5, 1, 2, 3, 2)], group=5, **uneven)
    yield single("Conv", x, constants=[randn(8, 4, 3, 3, 3)], group=4, **same)
    yield single("Conv", randn(1, 3, 8, 40, 40), constants=[randn(16, 3, 3, 7, 7)], **same)
    yield single("Conv", x, randn(8, 16, 3, 3, 3), randn(8))
    yield single("ConvTranspose", x, constants=[randn(16, 8, 2, 2, 2)], strides=[2, 2, 2])
    yield single("ConvTranspose", x, constants=[randn(16, 3, 3, 2, 4), randn(6)], group=2, **uneven)
    for op in ["MaxPool", "AveragePool"]:
        yield single(op, x, kernel_shape=[3, 3, 3], strides=[2, 2, 2], **same)
        yield single(op, x, kernel_shape=[1, 3, 3], strides=[1, 2, 2], ceil_mode=1)
        yield single(op, x[:, :3], kernel_shape=[2, 2, 3], **uneven | {"pads": [1, 0, 1] * 2})
    yield single("AveragePool", x, kernel_shape=[3, 2, 2], count_include_pad=1, **same)

    nodes = [node("Conv", "x w b", "a", **same), node("Add", "a x", "s"), node("Relu", "s", "y")]
    feeds = {"x": randn(2, 32, 6, 14, 14)}
    yield make_model(nodes, feeds, constants={"w": randn(32, 32, 3, 3, 3), "b": randn(32)}), feeds


def recurrent_layer(op, steps, batch, hidden, *, whole=False, **attributes):
    """With `whole`, it has every optional input."""
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    feeds = {"x": randn(steps, batch, 24)}
    constants = {
        "w": randn(directions, gates * hidden, 24) / 5,
        "r": randn(directions, gates * hidden, hidden) * 0.5 / hidden**0.5,
    }
    inputs, outputs = ["x", "w", "r"], "y h c" if op == "LSTM" else "y h"
    if whole:
        constants["b"] = randn(directions, 2 * gates * hidden) / 2
        feeds["lengths"] = np.int32(steps - np.arange(batch) * 3 % steps)
        feeds["h0"] = randn(directions, batch, hidden)
        inputs += ["b", "lengths", "h0"]
    if whole and op == "LSTM":
        feeds["c0"] = randn(directions, batch, hidden)
        constants["p"] = randn(directions, 3 * hidden) / 2
        inputs += ["c0", "p"]
    layer = node(op, inputs, outputs, hidden_size=hidden, **attributes)
    return make_model(layer, feeds, constants=constants), feeds


def recurrent():
    """The sizes reach one block, a cluster, the whole device, and a launch for each step."""
    both = {"direction": "bidirectional", "whole": True}
    for op in ["RNN", "GRU", "LSTM"]:
        yield recurrent_layer(op, 7, 1, 5)
        yield recurrent_layer(op, 9, 3, 64, direction="reverse", whole=True)
        yield recurrent_layer(op, 12, 19, 203, **both)
        yield recurrent_layer(op, 4, 37, 600, **both)
    for hidden in [40, 256, 700]:
        yield recurrent_layer("GRU", 6, 9, hidden, linear_before_reset=1, **both)
    yield recurrent_layer("LSTM", 5, 300, 128, **both)
    yield recurrent_layer("LSTM", 40, 20, 650, whole=True)
    yield recurrent_layer("LSTM", 3, 150, 900, **both)
    yield recurrent_layer("GRU", 300, 2, 130, **both)
    yield recurrent_layer("LSTM", 2, 2, 1500)
    yield recurrent_layer("LSTM", 5, 2, 16, clip=0.7, input_forget=1)
    yield recurrent_layer("LSTM", 5, 2, 16, activations=["HardSigmoid", "Tanh", "Relu"])
    yield recurrent_layer("RNN", 5, 2, 16, activations=["Relu"])


def signals():
    for length in [1, 16, 30, 97]:
        yield single("DFT", randn(3, length, 2), opset=17)
        yield single("DFT", randn(2, length, 3, 1), onesided=1, opset=17)
    yield single("DFT", randn(2, 3, 20, 2), constants=[np.int64(32), np.int64(2)], inverse=1)
    yield single("DFT", randn(2, 20, 3, 1), constants=[np.int64(12), np.int64(1)])
    window = np.hanning(400).astype(np.float32)
    yield single("STFT", randn(2, 3000, 1), constants=[np.int64(160), window])
    yield single("STFT", randn(2, 99, 1), constants=[np.int64(7), None, np.int64(16)], onesided=0)


def products():
    for a, b in [((5,), (5,)), ((7,), (2, 7, 3)), ((2, 3, 7), (7,)), ((3, 9), (2, 9, 5))]:
        yield single("MatMul", randn(*a) + 1, randn(*b) + 1)
    yield single("MatMul", randn(2, 3, 5, 8), randn(2, 3, 8, 7))
    yield single("MatMul", randn(2, 1, 5, 8), randn(3, 8, 7))
    yield single("MatMul", randn(2, 0), randn(0, 3))
    yield single("MatMul", randn(2, 13, 72), constants=[randn(72, 40)])
    yield single("Gemm", randn(3, 50), constants=[randn(10, 50), randn(10)], transB=1)
    for addend in [(), (6,), (5, 1), (5, 6)]:
        yield single("Gemm", randn(7, 5), randn(7, 6), randn(*addend), transA=1)
        yield single("Gemm", randn(5, 7), randn(7, 6), randn(*addend), alpha=0.5, beta=2.0)


def attention():
    q, k, v = randn(2, 4, 70, 16), randn(2, 2, 70, 16), randn(2, 2, 70, 16)
    yield single("Attention", q, k, v, opset=23, is_causal=1)
    yield single("Attention", q, k, v, randn(70, 70), opset=23)
    rows = [randn(2, 9, 48), randn(2, 9, 24), randn(2, 9, 24)]
    yield single("Attention", *rows, opset=23, is_causal=1, q_num_heads=2, kv_num_heads=1)
    fresh = [array[:, :, :3] for array in (q, k, v)]
    yield single("Attention", *fresh, randn(3, 73), k, v, outputs="y keys values", opset=23)


FAMILIES = [elementwise, movement, resampling, attention, statistics, convolutions, products]
FAMILIES += [volumes, recurrent, signals]
