"""The cpu_conv pack's pooling operators, in both layouts."""

import numpy as np
import pytest
from support import check, inspect, make_model, node, randn

# The input's spatial dims, and the fields.
WINDOWS = [
    ((13, 14), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ((7, 10), {"kernel_shape": [3, 2], "strides": [2, 3], "ceil_mode": 1}),
    ((8, 8), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 1, 2], "ceil_mode": 1}),
    ((9, 9), {"kernel_shape": [2, 3], "dilations": [3, 2]}),
    ((6, 7), {"kernel_shape": [2, 4], "strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    ((40,), {"kernel_shape": [5], "strides": [3], "pads": [2, 1]}),
    ((4, 5, 6), {"kernel_shape": [2, 2, 3], "pads": [1, 0, 1, 0, 1, 1]}),
    ((3, 131), {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [1, 1, 0, 2]}),
]


def check_windows(op, dtype=np.float32, indices=False, peer="ort", windows=WINDOWS, **options):
    nodes, inputs, outputs = [], {}, []
    for i, (dims, fields) in enumerate(windows):
        names = [f"y{i}", f"indices{i}"] if indices else [f"y{i}"]
        nodes.append(node(op, f"x{i}", names, **fields, **options))
        inputs[f"x{i}"] = (randn(2, 83, *dims) * 20).astype(np.int32).astype(dtype)
        outputs += names
    check(make_model(nodes, inputs, outputs), inputs, peer=peer)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint8])
def test_max_pool(dtype):
    check_windows("MaxPool", dtype)


@pytest.mark.parametrize("storage_order", [0, 1])
def test_max_pool_indices(storage_order):
    check_windows("MaxPool", indices=True, storage_order=storage_order)


@pytest.mark.parametrize("count_include_pad", [0, 1])
def test_average_pool(count_include_pad):
    check_windows("AveragePool", count_include_pad=count_include_pad)


def test_average_pool_of_doubles():
    check_windows("AveragePool", np.float64, peer="reference", windows=WINDOWS[:1])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "GlobalAveragePool"])
def test_a_wide_planar_image_is_not_converted(op):
    fields = {} if op.startswith("Global") else {"kernel_shape": [3, 3]}
    steps = inspect(make_model(node(op, "x", "y", **fields), {"x": [1, 8, 5, 70]}))["steps"]
    assert [step["op"] for step in steps] == [op]


@pytest.mark.parametrize("dims", [(7, 7), (1, 1), (300,), (2, 3, 4)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_global_pools(dims, dtype):
    x = randn(2, 67, *dims, dtype=dtype)
    nodes = [node("GlobalAveragePool", "x", "mean"), node("GlobalMaxPool", "x", "largest")]
    axes = tuple(range(2, x.ndim))
    expected = {"mean": x.mean(axes, keepdims=True), "largest": x.max(axes, keepdims=True)}
    check(make_model(nodes, {"x": x}, "mean largest"), {"x": x}, expected=expected)
