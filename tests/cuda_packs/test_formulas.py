"""General fusion on CUDA: its answers, and the cache of its kernels."""

import itertools

import numpy as np
import pytest
from formula_cases import (
    INPUT,
    SLICE,
    RandomFormula,
    dense_layer,
    formula_model,
    residual_norm,
    shifted_windows,
    term,
)
from onnx import TensorProto
from support import (
    assert_close,
    check,
    ints,
    make_model,
    needs_gpu,
    node,
    operators,
    randn,
    refusal,
    run,
    verify,
    write_case,
)

pytestmark = needs_gpu

ON_GPU = {"device": "cuda", "cpu_fallback": "error"}


@pytest.mark.parametrize(("precision", "seeds"), [("fp32", range(90)), ("fp16", range(90, 130))])
def test_random_graphs_match_numpy(precision, seeds, tmp_path):
    folders = []
    for seed in seeds:
        model, feeds, outputs = RandomFormula(seed).case(is_open=seed % 3 == 0)
        folders.append(write_case(tmp_path / str(seed), model, [(feeds, outputs)]))
    verify(*folders, precision=precision, **ON_GPU)


OF_NUMBERS = "Abs Neg Relu Sign"
OF_FLOATS = """Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu
    HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Mish Reciprocal Round Selu Shrink Sigmoid Sin
    Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""
OF_TWO_NUMBERS = "Add Sub Mul Div Pow Mod Min Max PRelu Equal Less LessOrEqual Greater"


def hard_values(dtype):
    if np.issubdtype(dtype, np.floating):
        return np.array([np.nan, np.inf, -np.inf, 0, 0.5, -0.75, 1, -1, 1.5, 2.5, -3, 7], dtype)
    limits = np.iinfo(dtype)
    return np.append(np.array([limits.min, limits.max], dtype), np.arange(-3, 9).astype(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64, np.uint16, np.uint64])
def test_every_function_has_the_cpus_answers(dtype):
    a, b = np.array(list(itertools.product(hard_values(dtype), repeat=2)), dtype).T
    steps = [(op, "a", {}) for op in OF_NUMBERS.split()]
    steps += [(op, "a b", {}) for op in OF_TWO_NUMBERS.split()] + [("Mod", "a b", {"fmod": 1})]
    if np.issubdtype(dtype, np.floating):
        steps += [(op, "a", {}) for op in OF_FLOATS.split()]
        steps += [("Mean", "a b a", {}), ("Gelu", "a", {"approximate": "tanh"})]
    else:
        steps += [(f"Bitwise{op}", "a b", {}) for op in ["And", "Or", "Xor"]]
        steps += [("BitShift", "a b", {"direction": way}) for way in ["LEFT", "RIGHT"]]
        steps += [("BitwiseNot", "a", {}), ("Cast", "a", {"to": TensorProto.INT16})]
    steps += [("Clip", "a low high", {}), ("Cast", "a", {"to": TensorProto.DOUBLE})]

    nodes = [node(op, x, f"{op}{i}", **fields) for i, (op, x, fields) in enumerate(steps)]
    feeds = {"a": a.copy(), "b": b.copy(), "low": dtype(1), "high": dtype(2)}
    model = make_model(nodes, feeds, [each.output[0] for each in nodes], opset=24)
    actual, expected = run(model, feeds, **ON_GPU), run(model, feeds)
    for name, wanted in expected.items():
        np.testing.assert_allclose(actual[name], wanted, rtol=1e-5, atol=1e-7, err_msg=name)
        if wanted.dtype.kind != "f":
            assert_close(actual[name], wanted, name=name)


def feeds_for(model, batch):
    shapes = {x.name: x.type.tensor_type.shape.dim for x in model.graph.input}
    return {name: randn(*(dim.dim_value or batch for dim in dims)) for name, dims in shapes.items()}


@pytest.mark.parametrize("build", [lambda: dense_layer([16, 8, 3]), shifted_windows, residual_norm])
def test_a_whole_block_is_one_step_at_every_batch(build):
    model = build()
    assert operators(model, precision="fp16", **ON_GPU) == ["Formula"]
    check(
        model, [feeds_for(model, 1), feeds_for(model, 19)], peer="ort", precision="fp16", **ON_GPU
    )


def test_open_sizes_may_be_odd_or_one():
    nodes = [
        node("Add", "a b", "sum"),
        node("Transpose", "sum", "turned"),
        node("Abs", "turned", "y"),
    ]
    model = make_model(nodes, {"a": ["rows", "columns"], "b": ["few", "some"]})
    shapes = [((16, 24), (16, 24)), ((16, 24), (1, 24)), ((7, 1), (7, 9)), ((40, 8), (40, 1))]
    check(model, [{"a": randn(*a), "b": randn(*b)} for a, b in shapes], **ON_GPU)


def test_a_value_that_a_group_would_wait_for_stays_apart():
    nodes = [node("Abs", "x", "a"), node("CumSum", "a axis", "b"), node("Mul", "a b", "y")]
    feeds = {"x": randn(4, 8)}
    check(make_model(nodes, feeds, constants={"axis": np.int64(1)}), feeds, **ON_GPU)


def test_a_result_that_grows_stays_in_float32():
    nodes = [node("Add", "x x", "a"), node("Exp", "a", "b"), node("CumSum", "b axis", "c")]
    nodes += [node("Log", "c", "y")]
    feeds = {"x": randn(4, 8) + 10}
    model = make_model(nodes, feeds, constants={"axis": np.int64(1)})
    check(model, feeds, precision="fp16", **ON_GPU)


def test_a_cast_within_a_formula_rounds():
    nodes = [node("Cast", "x", "half", to=TensorProto.FLOAT16)]
    nodes += [node("Cast", "half", "back", to=TensorProto.FLOAT), node("Sub", "back x", "y")]
    feeds = {"x": np.float32([1 + 2**-12, 1e6, 0.1])}
    expected = np.float32([-(2**-12), np.inf, np.float32(np.float16(0.1)) - np.float32(0.1)])
    check(make_model(nodes, feeds), feeds, expected={"y": expected}, **ON_GPU)


@pytest.mark.parametrize("function", ["Gelu", "Tanh"])
def test_what_is_cast_to_16_bits_is_computed_in_full(function):
    nodes = [node(function, "x", "a"), node("Sub", "a nearly", "b")]
    nodes += [node("Cast", "b", "y", to=TensorProto.FLOAT16)]
    x = np.linspace(-2, 2, 33, dtype=np.float32)
    exact = run(make_model(node(function, "x", "y"), {"x": x}), {"x": x})["y"]

    feeds = {"x": x, "nearly": exact - np.float32(2**-10)}
    result = run(make_model(nodes, feeds), feeds, **ON_GPU)["y"]
    np.testing.assert_allclose(result, 2**-10, atol=2e-6)


def test_a_fused_gather_reports_an_index_out_of_range():
    feeds = {"ids": ints([1, 77])}
    nodes = [node("Gather", "table ids", "rows"), node("Abs", "rows", "y")]
    message = refusal(make_model(nodes, feeds, constants={"table": randn(9, 4)}), feeds, **ON_GPU)
    assert "index 77" in message and "size 9" in message


def test_a_formula_from_a_file_cannot_read_past_its_input():
    def sliced(start):
        terms = [term(INPUT, [8]), term(SLICE, [4], operands=[0], steps=[1], starts=[start])]
        return formula_model(terms, feeds)

    feeds = {"x": randn(8)}
    check(sliced(4), feeds, expected={"y": feeds["x"][4:]}, **ON_GPU)
    assert "does not fit its operands" in refusal(sliced(5), feeds, **ON_GPU)


def test_a_kernel_from_the_cache_runs(tmp_path):
    model = dense_layer([64, 32])
    for _ in range(2):
        env = {"MINI_INFER_KERNEL_CACHE": str(tmp_path)}
        check(model, feeds_for(model, 2), peer="ort", env=env, **ON_GPU)
        assert list(tmp_path.iterdir())


def test_attention_takes_in_a_bias_and_a_mask_for_each_window():
    nodes = [
        node("MatMul", "q k", "scores"),
        node("Add", "scores bias", "biased"),
        node("Reshape", "biased by_window", "windows"),
        node("Add", "windows mask", "masked"),
        node("Reshape", "masked flat", "logits"),
        node("Softmax", "logits", "weights"),
        node("MatMul", "weights v", "y"),
    ]
    feeds = {"q": randn(12, 3, 9, 16) / 4, "k": randn(12, 3, 16, 9), "v": randn(12, 3, 9, 16)}
    constants = {"bias": randn(1, 3, 9, 9), "mask": np.float32(-100) * (randn(1, 4, 1, 9, 9) > 1)}
    constants |= {"by_window": ints([-1, 4, 3, 9, 9]), "flat": ints([-1, 3, 9, 9])}
    model = make_model(nodes, feeds, constants=constants)
    assert "FusedAttention" in operators(model, **ON_GPU)
    check(model, feeds, **ON_GPU)


def test_a_linear_resize_is_one_step_and_keeps_an_infinity_to_itself():
    step = node(
        "Resize", "x _ _ sizes", "y", mode="linear", coordinate_transformation_mode="align_corners"
    )
    feeds = {"x": np.float32([[[[1, np.inf, 3], [5, 6, 7]]]])}
    model = make_model(step, feeds, constants={"sizes": ints([1, 1, 3, 5])})
    expected = [[1, np.inf, np.inf, np.inf, 3], [3, np.inf, np.inf, np.inf, 5], [5, 5.5, 6, 6.5, 7]]
    assert operators(model, **ON_GPU) == ["Formula"]
    check(model, feeds, expected={"y": np.float32([[expected]])}, **ON_GPU)
