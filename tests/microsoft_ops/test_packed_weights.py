"""Products and look-ups whose weights have 2, 4 or 8 bits."""

import ml_dtypes
import numpy as np
import pytest
from contrib import check_contrib, contrib_model, pack_codes, random_codes, refusal_of
from support import (
    check,
    expected_outputs,
    inspect,
    ints,
    make_model,
    node,
    operators,
    randn,
    relative_error,
    run,
)


def n_bits(rows, depth, columns, bits=4, block_size=32, zero_points=None):
    """Returns the inputs, the fields and the weights that they stand for."""
    blocks = -(-depth // block_size)
    codes = random_codes(bits, columns, blocks, block_size)
    scales = randn(columns, blocks) / 2**bits
    zeros = random_codes(bits, columns, blocks) if zero_points else np.array([[2 ** (bits - 1)]])
    if zero_points == "floats":
        zeros = (zeros + randn(columns, blocks) / 4).astype(np.float32)

    inputs = {
        "x": randn(*rows, depth),
        "codes": pack_codes(codes, bits),
        "scales": scales,
        "zeros": pack_codes(zeros, bits) if zero_points == "packed" else zero_points and zeros,
        "blocks": None,
        "bias": randn(columns) if zero_points else None,
    }
    weights = ((codes - zeros[..., None]) * scales[..., None]).reshape(columns, -1)[:, :depth].T
    fields = {"K": depth, "N": columns, "bits": bits, "block_size": block_size}
    return inputs, fields, weights.astype(np.float32)


def product(inputs, weights):
    return {"y": inputs["x"] @ weights + (0 if inputs["bias"] is None else inputs["bias"])}


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(
    ("rows", "depth", "block_size", "zero_points"),
    [((1,), 96, 32, None), ((2, 3), 70, 16, "packed"), ((67,), 600, 256, "floats")],
)
def test_n_bits(kernel_settings, bits, rows, depth, block_size, zero_points):
    inputs, fields, weights = n_bits(rows, depth, 75, bits, block_size, zero_points)
    expected = product(inputs, weights)
    check_contrib(kernel_settings, "MatMulNBits", inputs, expected=expected, **fields)


@pytest.mark.parametrize("zero_points", [None, "packed"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_n_bits_as_onnx_runtime_reads_them(settings, bits, zero_points):
    inputs, fields, weights = n_bits((5,), 160, 21, bits, 32, zero_points)
    model, feed = contrib_model("MatMulNBits", inputs, **fields)
    (peer,) = expected_outputs(model, [feed], "ort")

    # The peer rounds the input for 8-bit weights, whatever the accuracy level.
    assert relative_error(peer["y"], product(inputs, weights)["y"]) < 1e-2
    check_contrib(settings, "MatMulNBits", inputs, expected=product(inputs, weights), **fields)


@pytest.mark.parametrize("level", [1, 2, 3, 4])
def test_an_accuracy_level_is_no_worse_than_the_peers(settings, level):
    inputs, fields, weights = n_bits((9,), 256, 40, zero_points="packed")
    model, feed = contrib_model("MatMulNBits", inputs, accuracy_level=level, **fields)
    exact = product(inputs, weights)["y"]
    peer_error = relative_error(expected_outputs(model, [feed], "ort")[0]["y"], exact)
    assert relative_error(run(model, feed, **settings)["y"], exact) <= 1.01 * peer_error + 1e-6


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_rounding_the_input_keeps_a_bad_value_in_its_row(bad):
    inputs, fields, _ = n_bits((6,), 64, 9)
    inputs["x"][2, 40] = bad
    y = run(*contrib_model("MatMulNBits", inputs, accuracy_level=4, **fields))["y"]
    np.testing.assert_array_equal(np.isfinite(y).any(axis=1), np.arange(6) != 2)
    np.testing.assert_array_equal(np.isfinite(y).all(axis=1), np.arange(6) != 2)


@pytest.mark.parametrize("optimize", [True, False])
def test_weights_stay_packed(settings, optimize):
    inputs, fields, weights = n_bits((1,), 512, 256, zero_points="packed")
    model, _ = contrib_model("MatMulNBits", inputs, **fields)
    (step,) = operators(model, optimize=optimize, **settings)
    assert step in {"PackedLinear", "DecoderLinear"}
    assert inspect(model, optimize=optimize, **settings)["weight_bytes"] < weights.size


def test_n_bits_in_a_float16_model(settings):
    inputs, fields, _ = n_bits((3,), 64, 9, zero_points="packed")
    inputs |= {name: inputs[name].astype(np.float16) for name in ["x", "scales", "bias"]}
    check_contrib(settings, "MatMulNBits", inputs, **fields)


@pytest.mark.parametrize("zero_points", [None, "packed", "floats"])
def test_n_bits_that_are_inputs(settings, zero_points):
    inputs, fields, weights = n_bits((3,), 70, 9, zero_points=zero_points)
    fed, expected = "x codes scales zeros", product(inputs, weights)
    check_contrib(settings, "MatMulNBits", inputs, fed=fed, expected=expected, **fields)


@pytest.mark.parametrize("is_even", [True, False])
def test_n_bits_with_a_block_for_each_row(settings, is_even):
    inputs, fields, _ = n_bits((3,), 96, 9)
    order = np.argsort(randn(96))
    inputs["blocks"] = (order // 32 if is_even else order // 40).astype(np.int32)
    check_contrib(settings, "MatMulNBits", inputs, **fields)


def test_n_bits_with_zero_points_and_the_usual_blocks_spelled_out(settings):
    """Here the peer disagrees with its own answer for the same weights without g_idx."""
    inputs, fields, weights = n_bits((3,), 96, 9, zero_points="packed")
    inputs["blocks"] = np.arange(96, dtype=np.int32) // 32
    check_contrib(settings, "MatMulNBits", inputs, expected=product(inputs, weights), **fields)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"bits": 3}, "bits is 3"),
        ({"block_size": 0}, "block_size"),
        ({"N": 10}, "the weights' size"),
        ({"K": -1}, "K and N"),
        ({"weight_prepacked": 1}, "weight_prepacked"),
    ],
)
def test_wrong_n_bits_are_refused(change, words):
    inputs, fields, _ = n_bits((1,), 64, 9)
    assert words in refusal_of("MatMulNBits", inputs, **fields | change)


def test_too_few_scales_are_refused():
    inputs, fields, _ = n_bits((1,), 64, 9)
    inputs["scales"] = inputs["scales"][:-1]
    assert "'scales'" in refusal_of("MatMulNBits", inputs, **fields)


def bnb4(x, columns, quant_type):
    depth = x.shape[-1]
    codes = pack_codes(random_codes(4, columns * depth), 4)
    inputs = {"x": x, "codes": codes, "absmax": randn(-(-columns * depth // 64))}
    return inputs, {"K": depth, "N": columns, "block_size": 64, "quant_type": quant_type}


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize(("rows", "depth"), [(3, 128), (21, 48), (3, 37)])
def test_bnb4(settings, rows, depth, quant_type):
    inputs, fields = bnb4(randn(rows, depth), 19, quant_type)
    check_contrib(settings, "MatMulBnb4", inputs, **fields)


def test_bnb4_that_is_not_transposed(settings):
    """The peer ignores transB, so it is only asked for the matrix."""
    inputs, fields = bnb4(np.eye(64, dtype=np.float32), 19, 1)
    model, feed = contrib_model("MatMulBnb4", inputs, **fields)
    matrix = expected_outputs(model, [feed], "ort")[0]["y"].T

    x = randn(3, 19)
    expected = {"y": x @ matrix}
    check_contrib(settings, "MatMulBnb4", inputs | {"x": x}, expected=expected, transB=0, **fields)


def typed_codes(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return (random_codes(limits.bits, *shape) + limits.min).astype(dtype)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gather_from_bytes(settings, bits, has_zero_points):
    inputs = {
        "table": pack_codes(random_codes(bits, 11, 96), bits),
        "indices": ints([[3, -1, 0], [10, 3, -11]]),
        "scales": randn(11, 3),
        "zeros": pack_codes(random_codes(bits, 11, 3), bits) if has_zero_points else None,
    }
    check_contrib(settings, "GatherBlockQuantized", inputs, fed="indices", bits=bits, block_size=32)


def test_an_index_outside_the_table_gathers_zeros(settings):
    table, scales = np.full((3, 16), 129, np.uint8), randn(3, 1)
    inputs = {"table": table, "indices": ints([3, 2, -4]), "scales": scales}
    expected = {"y": np.float32([[0], scales[2], [0]]).repeat(16, axis=1)}
    fields = {"bits": 8, "block_size": 16}
    check_contrib(
        settings, "GatherBlockQuantized", inputs, fed="indices", expected=expected, **fields
    )


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(
    ("shape", "gather_axis", "quantize_axis"),
    [((11, 48), 0, 1), ((11, 37), 0, -1), ((40, 6), 0, 0), ((3, 20, 5), 2, 1), ((4, 40), 1, 1)],
)
def test_gather_from_4_bit_types(settings, dtype, shape, gather_axis, quantize_axis):
    blocks = list(shape)
    blocks[quantize_axis] = -(-blocks[quantize_axis] // 16)
    inputs = {
        "table": typed_codes(dtype, *shape),
        "indices": np.int32([[3, -1], [0, 4]]),
        "scales": randn(*blocks),
        "zeros": typed_codes(dtype, *blocks) if len(shape) == 2 else None,
    }
    fields = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16}
    check_contrib(settings, "GatherBlockQuantized", inputs, fed="indices", **fields)


@pytest.mark.parametrize(
    ("dtype", "block_size", "has_zero_points"),
    [
        (ml_dtypes.int4, 32, False),
        (ml_dtypes.int4, 0, True),
        (ml_dtypes.uint4, 16, True),
        (ml_dtypes.uint4, 32, False),
        (ml_dtypes.int2, 32, True),
        (np.int8, 32, True),
        (np.uint8, 32, True),
    ],
)
@pytest.mark.parametrize("op", ["MatMul", "Gemm"])
def test_dequantized_weights_stay_packed(settings, op, dtype, block_size, has_zero_points):
    depth, columns = 70, 13
    blocks = (-(-depth // block_size), columns) if block_size else (columns,)
    constants = {"codes": typed_codes(dtype, depth, columns), "scales": randn(*blocks)}
    if has_zero_points:
        constants["zeros"] = typed_codes(dtype, *blocks)

    axis = 0 if block_size else 1
    layer = node("MatMul", "x w", "y")
    if op == "Gemm":
        constants, axis = {name: value.T for name, value in constants.items()}, 1 - axis
        layer = node("Gemm", "x w bias", "y", transB=1, alpha=0.5, beta=2.0)

    dequantize = node("DequantizeLinear", list(constants), "w", axis=axis, block_size=block_size)
    constants["bias"] = randn(columns)
    model = make_model([dequantize, layer], {"x": [5, depth]}, constants=constants, opset=25)
    check(model, {"x": randn(5, depth)}, **settings)
    assert {"PackedLinear", "DecoderLinear"} & set(operators(model, **settings))
