import math

import numpy as np
import pytest
from one_node import (
    ALL_TYPES,
    NUMBERS,
    SIGNED,
    check_node,
    check_refusal,
    floats,
    run_model,
    sample,
)
from support import INSTRUCTION_SETS, assert_close, ints, make_model, node, randn, run

erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


FUNCTIONS = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "Celu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Erf": erf,
    "Exp": np.exp,
    "Floor": np.floor,
    "Gelu": lambda x: x / 2 * (1 + erf(x / math.sqrt(2))),
    "HardSigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "LeakyRelu": lambda x: np.where(x < 0, 0.01 * x, x),
    "Log": np.log,
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, 0),
    "Round": np.rint,
    "Sigmoid": sigmoid,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Sqrt": np.sqrt,
    "Swish": lambda x: x * sigmoid(x),
    "Tan": np.tan,
    "Tanh": np.tanh,
}

EXTREMES = [0.0, 1e-42, 1e-30, 1e-6, 0.5, 1, 1.5, 2.5, 20, 88, 100, 1e5, 1e9, 3e38, np.inf, np.nan]


@pytest.mark.parametrize("op", FUNCTIONS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_function_is_right_element_by_element(op, dtype):
    x = np.concatenate([EXTREMES, np.negative(EXTREMES), randn(1001) * 3]).astype(dtype)
    actual = run_model(make_model(node(op, "x", "y"), {"x": x}, opset=24), {"x": x})["y"]
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](x.astype(np.float64)).astype(dtype)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


BROADCASTS = [
    ((), ()),
    ((3, 1, 5), (4, 1)),
    ((2, 19, 7, 3), (19, 1, 1)),
    ((2, 19, 7, 3), (2, 1, 7, 3)),
    ((1,), (5, 1031)),
    ((67, 1031), (67, 1)),
    ((0, 3), (1, 3)),
]


@pytest.mark.parametrize("shapes", BROADCASTS, ids=str)
@pytest.mark.parametrize("op", ["Sub", "Div", "Less", "Max"])
def test_broadcasting(op, shapes):
    check_node(op, randn(*shapes[0]), randn(*shapes[1]))


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Min", "Equal", "GreaterOrEqual"])
def test_types(op, dtype):
    check_node(op, sample(dtype, 5, 37), sample(dtype, 37))


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_where(dtype):
    check_node("Where", sample(bool, 3, 1, 37), sample(dtype, 5, 1), sample(dtype, 37))


@pytest.mark.parametrize("source", ALL_TYPES)
def test_cast(source):
    x = np.abs(sample(np.float32, 601) * 9).astype(source)
    like = {f"like{i}": np.zeros(1, dtype) for i, dtype in enumerate(ALL_TYPES)}
    nodes = [node("CastLike", ["x", name], f"{name}_x") for name in like]
    model = make_model(nodes, {"x": x}, [item.output[0] for item in nodes], constants=like)
    for actual, dtype in zip(run_model(model, {"x": x}).values(), ALL_TYPES, strict=True):
        np.testing.assert_array_equal(actual, x.astype(np.float64).astype(dtype), strict=True)


@pytest.mark.parametrize("is_constant", [False, True])
def test_a_bit_cast_to_bool_takes_any_byte_but_zero_for_true(is_constant):
    given = {"x": np.array([-1, -128, 127, 0, 1, 2], np.int8)}
    feed, constants = ({}, given) if is_constant else (given, {})
    nodes = [node("BitCast", "x", "bools", to=9), node("Cast", "bools", "y", to=6)]
    model = make_model(nodes, feed, constants=constants, opset=26)
    np.testing.assert_array_equal(run_model(model, feed)["y"], [1, 1, 1, 0, 1, 1])


def test_a_cast_to_float16_and_back_rounds():
    x = floats(1.0004, 2049, 1e5, 1e-7)
    model = make_model([node("Cast", "x", "h", to=10), node("Cast", "h", "y", to=1)], {"x": x})
    np.testing.assert_array_equal(run_model(model, {"x": x})["y"], [1, 2048, np.inf, 2.0**-23])


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_every_float16_and_every_tie_converts_as_in_numpy(isa, monkeypatch):
    monkeypatch.setenv("MINI_INFER_CPU_ISA", isa)
    halves = np.arange(2**16 - 1, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        wide = halves.astype(np.float32)
        ties = np.append((wide[1:] + wide[:-1]) / 2, floats(65519, 65520, 3e38))
        rounded = ties.astype(np.float16)

    inputs = {"h": halves, "f": ties}
    nodes = [node("Cast", "h", "wide", to=1), node("Cast", "f", "narrow", to=10)]
    outputs = run(make_model(nodes, inputs, "wide narrow"), inputs)
    np.testing.assert_array_equal(outputs["wide"], wide)
    np.testing.assert_array_equal(outputs["narrow"], rounded)


def test_float16_overflows_to_infinity():
    check_node("Exp", np.float16([20, 0]), expected=np.float16([np.inf, 1]))


@pytest.mark.parametrize("dtype", SIGNED)
def test_integer_division_never_traps(dtype):
    lowest = np.iinfo(dtype).min
    a, b = np.array([lowest, 7, -7, 7], dtype), np.array([-1, 0, 2, -2], dtype)
    check_node("Div", a, b, expected=np.array([lowest, 0, -3, -3], dtype))
    check_node("Mod", a, b, expected=np.array([0, 0, 1, -1], dtype))
    check_node("Mod", a, b, fmod=1, expected=np.array([0, 0, -1, 1], dtype))


def test_integers_beyond_a_doubles_digits_stay_exact():
    check_node("Pow", ints([3, -1, 2]), ints([39, -3, -1]), expected=ints([3**39, -1, 0]))
    check_node("Clip", ints([2**62 + 1, 0]), ints(2**62 - 1), expected=ints([2**62 + 1, 2**62 - 1]))


@pytest.mark.parametrize("exponent", [floats(2), floats(3), floats(0.3), ints([-2])], ids=str)
def test_pow(exponent):
    check_node("Pow", np.abs(randn(2, 5, 3, 7)) + 0.1, exponent)


@pytest.mark.parametrize("op", ["Sum", "Mean", "Min"])
def test_many_inputs(op):
    x, y, z = randn(2, 1, 3), randn(5, 1), randn(2, 5, 3)
    total = {"Sum": x + y + z, "Mean": (x + y + z) / 3, "Min": np.minimum(np.minimum(x, y), z)}
    check_node(op, x, y, z, expected=total[op])


def test_an_input_that_is_read_twice_is_not_overwritten():
    x = randn(3, 1031)
    model = make_model([node("Neg", "x", "n"), node("Sum", "n x n", "y")], {"x": x})
    assert_close(run_model(model, {"x": x})["y"], -x)


def test_clip_in_each_version():
    x = randn(2, 3, 5)
    check_node("Clip", x, opset=9, min=-0.5, expected=np.maximum(x, np.float32(-0.5)))
    check_node("Clip", x, None, np.float32(0.25))
    check_node("Clip", x, np.float32(1), np.float32(-1), expected=np.full_like(x, -1))


def test_bad_nodes_are_refused():
    check_refusal("do not broadcast", "Add", randn(2, 3), randn(4))
    check_refusal("int64, but input 0 is float32", "Mul", randn(2), ints([1, 2]))
    check_refusal("training mode", "Dropout", randn(2), np.float32(0.5), np.True_)
