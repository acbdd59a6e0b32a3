"""A pack in Python: fields, shape rules, state, and a rewrite with an example for `check`.

mini-infer check examples/packs/in_python/signals.pack.py
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import mini_infer
from mini_infer import Builder, Node, TensorType, Value

Array = NDArray[Any]
FLOATS = [np.float32, np.float64]


def shape_of_frames(x: Value, *, size: int, hop: int) -> TensorType:
    mini_infer.require(x.ndim > 0 and size > 0 and hop > 0, "it needs an axis, a size and a hop")
    *batch, length = x.shape
    mini_infer.require(length >= size, "the signal must fill one frame")
    return TensorType([*batch, (length - size) // hop + 1, size])


@mini_infer.operator("signals", "Frames", infer=shape_of_frames)
def frames(x: Array, *, size: int = 4, hop: int = 2) -> Array:
    """Overlapping pieces of the last axis."""
    return np.lib.stride_tricks.sliding_window_view(x, size, axis=-1)[..., ::hop, :]


@mini_infer.operator("signals", "Smooth", types=FLOATS, state=lambda x: x)
def smooth(x: Array, *, state: Array, rate: float = 0.25) -> Array:
    """A moving average over the runs."""
    state += rate * (x - state)
    return state


@mini_infer.operator("signals", "Snake", types=FLOATS)
def snake(x: Array, *, out: Array) -> None:
    """x + sin(x)^2, without a temporary array."""
    np.sin(x, out=out)
    out *= out
    out += x


@mini_infer.rewrite("", "Add")
def recognise_snake(add: Node, build: Builder) -> Any:
    x, square = add.inputs
    assert x is not None and square is not None

    if (product := square.made_by("Mul")) and x.dtype in FLOATS:
        sine, other = product.inputs
        if sine and sine == other and (sin := sine.made_by("Sin")) and sin.inputs == [x]:
            return build.op("signals::Snake", x)
    return None


@mini_infer.example
def spelled_out_snake(build: Builder) -> None:
    x = build.input([3, 37])
    sine = build.op("Sin", x)
    build.op("Add", x, build.op("Mul", sine, sine))
