"""Pieces of graphs. Each takes a scope and a value, and returns a new value or None to decline.

Every model has the inputs `flag`, a bool, and `count`, an int64 from 0 to 3.
"""

import numpy as np
from graph_scope import Value, is_fixed
from onnx import TensorProto

MAX_RANK = 5
UNARY = ["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf", "LeakyRelu", "HardSwish", "Identity"]


def any_axis(s, x):
    return s.rng.randrange(x.rank)


def size_along(s, x, axis):
    """As a list of one."""
    return s.add("Gather", s.add("Shape", x), [axis])


def from_data(s, integers):
    """The same integers, which planning can no longer know."""
    return s.add("Add", integers, s.add("Min", "count", 0))


def unary(s, x):
    return Value(s.add(s.rng.choice(UNARY), x), x.dims)


def binary(s, x):
    shape = [dim if is_fixed(dim) and s.chance(0.7) else 1 for dim in x.dims]
    other = s.pick_like(x) if s.chance(0.5) else s.weights(*shape[s.rng.randint(0, x.rank) :])
    op = s.rng.choice(["Add", "Add", "Sub", "Mul", "Max"])
    return Value(s.add(op, *s.rng.sample([x, other], 2)), x.dims)


def select(s, x):
    return Value(s.add("Where", s.add("Greater", x, 0.137), s.pick_like(x), s.weights()), x.dims)


def softmax(s, x):
    return Value(s.add("Softmax", x, axis=any_axis(s, x)), x.dims)


def running_sum(s, x):
    return Value(s.add("CumSum", x, any_axis(s, x), reverse=s.rng.randint(0, 1)), x.dims)


def centre(s, x):
    largest = s.add("ReduceMax", x, [any_axis(s, x)])
    return Value(s.add("Sub", x, s.add("Mul", largest, 0.5)), x.dims)


def layer_norm(s, x):
    if is_fixed(width := x.dims[-1]) and width > 2:
        normal = s.add("LayerNormalization", x, s.weights(width), s.weights(width), epsilon=0.01)
        return Value(normal, x.dims)


def round_trip(s, x):
    flat = s.add("Flatten", x, axis=any_axis(s, x))
    shape = s.add("Shape", x)
    shape = from_data(s, shape) if s.chance(0.5) else shape
    return Value(s.add("Reshape", flat, shape, allowzero=1), x.dims)


def random_quantization(s):
    dtype = s.rng.choice([np.int8, np.uint8])
    zero_point = s.rng.choice([0, 3]) + (128 if dtype == np.uint8 else 0)
    return s.name_of(s.rng.uniform(0.02, 0.1)), s.name_of(dtype(zero_point))


def quantized(s, x, quantization=None):
    quantization = quantization or random_quantization(s)
    stored = s.add("QuantizeLinear", x, *quantization)
    return Value(s.add("DequantizeLinear", stored, *quantization), x.dims)


def layer_weights(s, shape, channel_axis):
    """Floats, or integers that are dequantised as a whole or by channel."""
    scale = (np.prod(shape) / shape[channel_axis]) ** -0.5
    if s.chance(0.6):
        return s.weights(*shape, scale=scale)
    integers = s.numbers.integers(-60, 60, shape, dtype=np.int8)
    scales = s.numbers.uniform(0.02, 0.04, s.rng.choice([(), shape[channel_axis]])) * scale
    scales = np.asarray(scales, np.float32)
    zeros = np.zeros(scales.shape, np.int8)
    return s.add("DequantizeLinear", integers, scales, zeros, axis=channel_axis)


def linear(s, x, width=None):
    if is_fixed(x.dims[-1]):
        width = width or s.rng.choice([1, 3, 8, 17])
        y = s.add("MatMul", x, layer_weights(s, (x.dims[-1], width), 1))
        y = s.add("Add", y, s.weights(width)) if s.chance(0.5) else y
        return Value(y, x.with_dim(x.rank - 1, width))


def square_linear(s, x):
    return linear(s, x, x.dims[-1])


def attend(s, x):
    memories = [
        value
        for value in [x, *s.pool]
        if value.rank == x.rank > 1 and value.without_dim(x.rank - 2) == x.without_dim(x.rank - 2)
    ]
    if memories:
        memory = s.rng.choice(memories)
        keys = s.add("Transpose", memory, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
        scores = s.add("Mul", s.add("MatMul", x, keys), 0.25)
        return Value(s.add("MatMul", s.add("Softmax", scores), memory), x.dims)


def windows(s, x, stride):
    return tuple(
        dim if stride == 1 else (dim + 1) // 2 if is_fixed(dim) else s.fresh("size")
        for dim in x.dims[2:]
    )


def convolve(s, x):
    if x.rank in (3, 4) and is_fixed(x.dims[1]):
        axes, channels = x.rank - 2, s.rng.choice([x.dims[1], 4, 9])
        side, stride = s.rng.choice([1, 3]), s.rng.choice([1, 1, 2])
        weights = layer_weights(s, (channels, x.dims[1], *[side] * axes), 0)
        y = s.add("Conv", x, weights, pads=[side // 2] * 2 * axes, strides=[stride] * axes)
        return Value(y, (x.dims[0], channels, *windows(s, x, stride)))


def pool(s, x):
    if x.rank in (3, 4):
        axes, stride = x.rank - 2, s.rng.choice([1, 2])
        op = s.rng.choice(["MaxPool", "AveragePool"])
        y = s.add(op, x, kernel_shape=[3] * axes, pads=[1] * 2 * axes, strides=[stride] * axes)
        return Value(y, (*x.dims[:2], *windows(s, x, stride)))


def transpose(s, x):
    perm = s.rng.sample(range(x.rank), x.rank)
    return Value(s.add("Transpose", x, perm=perm), tuple(x.dims[axis] for axis in perm))


def unsqueeze(s, x):
    if x.rank < MAX_RANK:
        axis = s.rng.randint(0, x.rank)
        return Value(s.add("Unsqueeze", x, [axis]), (*x.dims[:axis], 1, *x.dims[axis:]))


def merge_axes(s, x):
    if x.rank > 1:
        product = s.add("Mul", size_along(s, x, 0), size_along(s, x, 1))
        shape = s.add("Concat", product, s.add("Shape", x, start=2), axis=0)
        merged = x.dims[0] * x.dims[1] if all(map(is_fixed, x.dims[:2])) else s.fresh("size")
        return Value(s.add("Reshape", x, shape, allowzero=1), (merged, *x.dims[2:]))


def reduce(s, x):
    axis, keep = any_axis(s, x), x.rank == 1 or s.chance(0.5)
    y = s.add(s.rng.choice(["ReduceSum", "ReduceL2"]), x, [axis], keepdims=int(keep))
    return Value(y, x.with_dim(axis, 1) if keep else x.without_dim(axis))


def concat(s, x):
    axis = any_axis(s, x)
    size = 2 * x.dims[axis] if is_fixed(x.dims[axis]) else s.fresh("size")
    return Value(s.add("Concat", x, s.pick_like(x), axis=axis), x.with_dim(axis, size))


def maybe_from_data(s, integers):
    return from_data(s, integers) if s.chance(0.4) else integers


def cut(s, x):
    axis = any_axis(s, x)
    start, end, step = s.rng.choice(
        [(0, 2, 1), (1, 99, 1), (0, 2**62, 2), (-1, -99, -1), (-2, 9, 1)]
    )
    y = s.add("Slice", x, maybe_from_data(s, [start]), [end], [axis], [step])
    return Value(y, x.with_dim(axis, s.fresh("size")))


def pad(s, x):
    axis = any_axis(s, x)
    y = s.add("Pad", x, maybe_from_data(s, [1, 2]), s.rng.choice([None, 0.5]), [axis])
    size = x.dims[axis] + 3 if is_fixed(x.dims[axis]) else s.fresh("size")
    return Value(y, x.with_dim(axis, size))


def tile(s, x):
    axis = any_axis(s, x)
    repeats = [2 if each == axis else 1 for each in range(x.rank)]
    return Value(s.add("Tile", x, maybe_from_data(s, repeats)), x.with_dim(axis, s.fresh("size")))


def expand(s, x):
    if 1 in x.dims:
        axis, other = x.dims.index(1), s.rng.choice(s.pool)
        source = any_axis(s, other)
        ones = np.ones(x.rank - axis - 1, np.int64)
        shape = s.add("Concat", size_along(s, other, source), ones, axis=0)
        y = s.add("Expand", x, maybe_from_data(s, shape))
        return Value(y, x.with_dim(axis, other.dims[source]))


def resize(s, x):
    if x.rank == 4:
        sizes = maybe_from_data(s, s.add("Mul", s.add("Shape", x), [1, 1, 2, 1]))
        mode = s.rng.choice(["nearest", "linear"])
        return Value(
            s.add("Resize", x, None, None, sizes, mode=mode), x.with_dim(2, s.fresh("size"))
        )


def compress(s, x):
    axis = any_axis(s, x)
    others = [each for each in range(x.rank) if each != axis]
    totals = s.add("ReduceSum", x, others, keepdims=0) if others else x
    keep = s.add("Greater", totals, -0.731)
    if s.chance(0.5):
        y = s.add("Compress", x, keep, axis=axis)
    else:
        y = s.add("Gather", x, s.add("Squeeze", s.add("NonZero", keep), [0]), axis=axis)
    return Value(y, x.with_dim(axis, s.fresh("size")))


def top_k(s, x):
    axis = any_axis(s, x)
    k = s.add("Min", size_along(s, x, axis), s.add("Add", "count", 1))
    return Value(s.add_many(2, "TopK", x, k, axis=axis)[0], x.with_dim(axis, s.fresh("size")))


def add_positions(s, x):
    length = s.add("Squeeze", size_along(s, x, x.rank - 1))
    positions = s.add("Range", 0, maybe_from_data(s, length), 1)
    ramp = s.add("Mul", s.add("Cast", positions, to=TensorProto.FLOAT), 0.1)
    return Value(s.add("Add", x, ramp), x.dims)


def through_sequence(s, x):
    axis = any_axis(s, x)
    items = s.add("SplitToSequence", x, axis=axis)
    items = s.add("SequenceInsert", items, unary(s, x), s.rng.choice([None, 0]))
    return Value(s.add("ConcatFromSequence", items, axis=axis), x.with_dim(axis, s.fresh("size")))


def between_quantizers(s, x):
    """As a quantiser writes it: the same scale on both sides of a move, and two for arithmetic."""
    first = random_quantization(s)
    y = s.rng.choice(PLAIN_PIECES)(s, quantized(s, x, first))
    return y and quantized(s, y, first if s.chance(0.3) else None)


SAME_SHAPE_PIECES = [
    *[unary, binary, binary, select, softmax, running_sum, centre, layer_norm, round_trip],
    *[quantized, square_linear, attend, add_positions],
]
PLAIN_PIECES = [
    *SAME_SHAPE_PIECES,
    *[linear, linear, convolve, convolve, pool, transpose, unsqueeze, merge_axes, reduce, concat],
    *[cut, pad, tile, expand, resize, compress, top_k, through_sequence],
]
