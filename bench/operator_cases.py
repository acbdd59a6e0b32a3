"""One node each, at sizes that real models have, for operators.py."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
from onnx import TensorProto

UNARY = (
    "Abs Acos Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSwish IsNaN Log "
    "Mish Reciprocal Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh"
)
REDUCTIONS = "ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceProd ReduceSum"

_random = np.random.default_rng(0)


class Case:
    def __init__(self, op: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> None:
        self.op, self.inputs, self.outputs, self.attributes = op, inputs, outputs, attributes

    def __str__(self) -> str:
        shapes = [
            value if isinstance(value, list) else list(np.shape(value))
            for value in self.inputs
            if value is not None
        ]
        return f"{self.op} {self.inputs[0].dtype} {shapes} {self.attributes or ''}"


def values(*shape: int, dtype: npt.DTypeLike = np.float32) -> npt.NDArray[Any]:
    """Floats lie in (0, 1), where every function is defined."""
    scale = 1 if np.dtype(dtype).kind == "f" else 100
    return (_random.uniform(0.05, 0.95, shape) * scale).astype(dtype)


def weights(*shape: int) -> npt.NDArray[Any]:
    return _random.uniform(-0.06, 0.06, shape).astype(np.float32)


def elementwise() -> Iterator[Case]:
    x = values(64, 128, 128)
    yield from (Case(op, x) for op in UNARY.split())
    for op in ("Add", "Div", "Pow", "Max", "Less", "PRelu"):
        yield from (Case(op, x, values(*shape)) for shape in [x.shape, (64, 1, 1), (128,)])
    for dtype in (np.float16, np.float64, np.int32, np.int64):
        yield Case("Mul", values(1000, 1000, dtype=dtype), values(1000, dtype=dtype))
        yield Case("Cast", values(1000, 1000, dtype=dtype), to=TensorProto.FLOAT)
    yield Case("Pow", x, np.float32(2))
    yield Case("Pow", x, np.float32(3))
    yield Case("Add", values(300_000, 3), values(3))
    yield Case("Mod", values(1000, 1000, dtype=np.int64), np.int64(7))
    yield Case("Where", x > 0.5, x, np.float32(0))
    yield Case("Cast", x, to=TensorProto.FLOAT16)
    yield Case("QuantizeLinear", x, np.float32(0.25), np.uint8(3))
    yield Case("QuantizeLinear", x, np.full(128, 0.25, np.float32), np.ones(128, np.int8))
    yield Case("DequantizeLinear", values(64, 128, 128, dtype=np.int8), values(128))
    yield Case("DynamicQuantizeLinear", x, outputs=3)


def along_axes() -> Iterator[Case]:
    x = values(64, 128, 128)
    for axis in (0, 2):
        yield from (Case(op, x + 0.5, [axis]) for op in REDUCTIONS.split())
        for op in ("ArgMax", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"):
            yield Case(op, x, axis=axis)
        yield Case("CumSum", x, np.int64(axis))
        yield Case("TopK", x, [5], axis=axis, outputs=2)
    yield Case("ReduceSum", values(300_000, 3), [1])
    yield Case("ReduceMax", x)
    yield Case("Softmax", values(300_000, 2))
    yield Case("TopK", values(1, 200_000), [300], outputs=2)
    yield Case("LayerNormalization", x, values(128), values(128))
    yield Case("InstanceNormalization", x[None], values(64), values(64))
    yield Case("GroupNormalization", x[None], values(64), values(64), num_groups=8)
    yield Case("BatchNormalization", x[None], *(values(64) for _ in range(4)))
    yield Case("LRN", x[None], size=5)


def movement() -> Iterator[Case]:
    x = values(64, 128, 128)
    places = _random.integers(0, 128, x.shape)
    yield from (Case("Transpose", x, perm=perm) for perm in [(0, 2, 1), (1, 0, 2), (2, 1, 0)])
    yield from (Case("Gather", x, places[0, 0], axis=axis) for axis in (1, 2))
    yield from (Case("Pad", x, [0, 2, 2] * 2, mode=mode) for mode in ("constant", "reflect"))
    yield Case("Transpose", values(640, 640, 3, dtype=np.uint8), perm=(2, 0, 1))
    yield Case("Concat", values(300_000, 2), values(300_000, 1), axis=1)
    yield Case("Split", x, axis=2, num_outputs=4, outputs=4)
    yield Case("Slice", x, [0], [128], [2], [2])
    yield Case("Tile", x, [1, 2, 2])
    yield Case("Expand", values(1000, 1), [1000, 1000])
    yield Case("Trilu", x)
    yield Case("GatherElements", x, places, axis=2)
    yield Case("GatherND", x, _random.integers(0, 64, (20_000, 2)))
    yield Case("ScatterElements", x, places, x, axis=2, reduction="add")
    yield Case("ScatterND", x, np.arange(32)[:, None], x[:32])
    yield Case("DepthToSpace", x[None], blocksize=2)
    yield Case("SpaceToDepth", x[None], blocksize=2)
    yield Case("NonZero", x > 0.5)
    yield Case("Compress", x, values(128) > 0.5, axis=1)
    yield Case("OneHot", places[0], np.int64(128), np.array([0, 1], np.float32))
    yield Case("Unique", places[:4].ravel())


def images() -> Iterator[Case]:
    x = values(1, 64, 80, 80)
    twice = np.array([1, 1, 2, 2], np.float32)
    yield from (Case("Resize", x, None, twice, mode=m) for m in ("nearest", "linear", "cubic"))
    yield from (Case(op, x, kernel_shape=(3, 3)) for op in ("MaxPool", "AveragePool", "LpPool"))
    yield Case("Resize", x, None, 1 / twice, mode="linear", antialias=1)
    yield Case("MaxPool", x, kernel_shape=(2, 2), strides=(2, 2), outputs=2)
    yield Case("GlobalAveragePool", x)
    yield Case("GridSample", x, values(1, 80, 80, 2))
    yield Case("Conv", x, weights(64, 2, 3, 3), group=32)
    yield Case("Conv", x, weights(64, 64, 3, 3), dilations=(4, 4))
    yield Case("Conv", values(1, 128, 4000), weights(128, 128, 7))
    yield Case("Conv", values(1, 1, 64_000), weights(64, 1, 10), strides=(5,))
    yield Case("Conv", values(1, 16, 16, 32, 32), weights(32, 16, 3, 3, 3))
    yield Case("ConvTranspose", x, weights(64, 32, 4, 4), strides=(2, 2))
    yield Case("ConvTranspose", x, weights(64, 1, 4, 4), strides=(2, 2), group=64)
    yield Case("ConvTranspose", values(1, 128, 500), weights(128, 64, 16), strides=(8,))

    corners = values(2000, 2) * 60
    boxes = np.hstack([corners, corners + values(2000, 2) * 20])
    owners = np.zeros(100, np.int64)
    yield Case("RoiAlign", x, boxes[:100], owners, output_height=7, output_width=7)
    yield Case("NonMaxSuppression", boxes[None], values(1, 4, 2000), [100], values(1))


def products_and_signals() -> Iterator[Case]:
    yield Case("MatMul", values(512, 8, 16), values(512, 16, 8))
    yield Case("MatMul", values(256, 256, dtype=np.float64), values(256, 256, dtype=np.float64))
    yield Case("MatMul", values(256, 256, dtype=np.int32), values(256, 256, dtype=np.int32))
    yield Case("Gemm", values(256, 512), values(512, 256), transA=1, transB=1)
    yield Case("Einsum", values(8, 128, 64), values(8, 128, 64), equation="bid,bjd->bij")
    yield Case("Det", values(2000, 8, 8))
    for op, gates in {"RNN": 1, "GRU": 3, "LSTM": 4}.items():
        matrices = [weights(1, gates * 256, 256) for _ in range(2)]
        yield from (Case(op, values(100, n, 256), *matrices, hidden_size=256) for n in (1, 16))
    yield from (Case("DFT", values(64, length, 1)) for length in (400, 1024))
    yield Case("STFT", values(1, 32_000, 1), np.int64(128), values(512))


def all_cases() -> Iterator[Case]:
    for family in (elementwise, along_axes, movement, images, products_and_signals):
        yield from family()
