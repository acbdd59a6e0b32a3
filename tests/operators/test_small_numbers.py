"""The stock operators on integers of 2 and 4 bits and floats of 4 and 8, with scales in blocks."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from ml_dtypes import float4_e2m1fn, float8_e4m3fn, float8_e5m2, int2, int4, uint2, uint4
from onnx import TensorProto, helper
from support import cli, expected_outputs, ints, make_model, node, randn, run
from support.beside_ort import session
from support.control_flow import branch, loop

INTEGERS = [int4, uint4, int2, uint2]
FLOATS = [
    float4_e2m1fn, float8_e4m3fn, float8_e5m2, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz,
]  # fmt: skip
NEWEST = {"opset": 25, "ir_version": 11}


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def cast(x, dtype, **fields):
    model = make_model(node("Cast", "x", "y", to=code_of(dtype), **fields), {"x": x}, **NEWEST)
    (y,) = session(model).run(None, {"x": x})
    assert y.dtype == dtype
    return y.astype(np.float32)


def onnx_runtimes_cast(x, dtype):
    nodes = [
        node("Cast", "x", "a", to=code_of(dtype)),
        node("Cast", "a", "y", to=TensorProto.FLOAT),
    ]
    return expected_outputs(make_model(nodes, {"x": x}, **NEWEST), [{"x": x}], "ort")[0]["y"]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_float_is_rounded_and_an_integer_keeps_its_low_bits(dtype):
    limits = ml_dtypes.iinfo(dtype)
    floats = np.clip(randn(2049) * 3, limits.min - 0.4, limits.max + 0.4)
    for x in floats, np.int8([-128, -3, 77]), ints([-9, 8, 2**53 + 1, -(2**62) - 3]):
        np.testing.assert_array_equal(cast(x, dtype), onnx_runtimes_cast(x, dtype))


def test_ties_go_to_even_and_a_float_out_of_range_becomes_zero():
    """ONNX Runtime rounds ties away from zero, and keeps the low bits."""
    x = np.float32([-8.5, -2.5, -1.5, 0.5, 1.5, 2.5, 7.5, -9, np.nan, np.inf])
    assert cast(x, int4).tolist() == [-8, -2, -2, 0, 2, 2, 0, 0, 0, 0]


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_float16_is_rounded_as_ml_dtypes_does(dtype):
    """That includes a NaN as float4, which is 0 in ONNX's cases, although its notes say 6."""
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        wide, largest = x.astype(np.float32), float(ml_dtypes.finfo(dtype).max)
        rounded = wide.astype(dtype).astype(np.float32)
        saturated = np.clip(wide, -largest, largest).astype(dtype).astype(np.float32)

    np.testing.assert_array_equal(cast(x, dtype, saturate=0), rounded)
    np.testing.assert_array_equal(cast(x, dtype), saturated)


@pytest.mark.parametrize("dtype", [*INTEGERS, float8_e4m3fn, float4_e2m1fn, np.int8])
@pytest.mark.parametrize(("axis", "block_size"), [(0, 2), (1, 4), (-1, 16), (2, 64)])
def test_scales_in_blocks(dtype, axis, block_size):
    x = randn(3, 7, 53) * 3
    shape = list(x.shape)
    shape[axis] = -(-shape[axis] // block_size)
    zeros = randn(*shape) > 0 if dtype not in FLOATS else np.zeros(shape)

    blocks = {"axis": axis, "block_size": block_size}
    nodes = [
        node("QuantizeLinear", "x scale zero", "q", **blocks),
        node("DequantizeLinear", "q scale zero", "y", **blocks),
    ]
    constants = {"scale": abs(randn(*shape)) + 0.5, "zero": zeros.astype(np.int8).astype(dtype)}
    model = make_model(nodes, {"x": x}, "q y", constants=constants, **NEWEST)

    expected = expected_outputs(model, [{"x": x}])[0]
    for actual, wanted in zip(session(model).run(None, {"x": x}), expected.values(), strict=True):
        assert actual.dtype == wanted.dtype
        np.testing.assert_array_equal(actual.astype(np.float32), wanted.astype(np.float32))


@pytest.mark.parametrize("dtype", [int4, uint2, float4_e2m1fn, float8_e5m2])
def test_through_a_loop_a_branch_a_plan_file_and_the_command(tmp_path, dtype):
    x = (np.arange(9).reshape(3, 3) % 4).astype(dtype)
    steps = [
        node("Cast", "turn", "turns", to=TensorProto.BOOL),
        branch("turns", "next", [node("Transpose", "held", "a")], [node("Identity", "held", "b")]),
        node("Identity", "next", "kept"),
    ]
    nodes = [
        loop("n _ x", "last all", steps, "held", "next kept"),
        node("DequantizeLinear", "last scale", "y", axis=1, block_size=2),
    ]
    scale = np.float32([[1, 2], [3, 4], [5, 6]])
    model = make_model(nodes, {"n": ints(0), "x": x}, "all y", constants={"scale": scale}, **NEWEST)
    onnx.save(model, tmp_path / "model.onnx")
    cli("build", tmp_path / "model.onnx", "-o", tmp_path / "model.plan")

    results = run(tmp_path / "model.plan", {"n": ints(4), "x": x})
    wide = x.astype(np.float32)
    np.testing.assert_array_equal(results["all"], [wide, wide.T, wide, wide.T])
    np.testing.assert_array_equal(results["y"], wide.T * scale[:, [0, 0, 1]])
