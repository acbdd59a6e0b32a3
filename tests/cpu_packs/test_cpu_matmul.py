"""The cpu_matmul pack, from the model to the answer."""

import itertools

import numpy as np
import pytest
from support import check, ints, make_model, node, operators, randn

FACTORS = [
    ((7, 33), (33, 21)),
    ((1, 1100), (1100, 70)),
    ((33,), (33,)),
    ((33,), (2, 33, 5)),
    ((2, 3, 5, 9), (9,)),
    ((2, 3, 5, 9), (9, 18)),
    ((5, 9), (2, 3, 9, 18)),
    ((2, 1, 5, 9), (1, 3, 9, 18)),
    ((4, 1, 3, 1, 8), (2, 1, 8, 1)),
    ((3, 5, 9), (1, 1, 9, 4)),
    ((4, 0), (0, 3)),
    ((0, 4), (4, 3)),
]


@pytest.mark.parametrize("constant_b", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("optimize", [True, False])
def test_matmul_broadcasts(constant_b, dtype, optimize):
    nodes, inputs, constants = [], {}, {}
    for i, (a, b) in enumerate(FACTORS):
        nodes.append(node("MatMul", f"a{i} b{i}", f"y{i}"))
        inputs[f"a{i}"] = np.asarray(randn(*a) * 3, dtype)
        (constants if constant_b else inputs)[f"b{i}"] = np.asarray(randn(*b) * 3, dtype)
    model = make_model(nodes, inputs, [item.output[0] for item in nodes], constants=constants)
    check(model, inputs, optimize=optimize)


@pytest.mark.parametrize("constant_b", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("optimize", [True, False])
def test_gemm(constant_b, dtype, optimize):
    """B is square, so that one constant is packed with each transposition and scale."""
    m, n = 7, 19
    inputs = {"a0": randn(m, n, dtype=dtype), "a1": randn(n, m, dtype=dtype)}
    shapes_of_c = [(), (n,), (1, n), (m, 1), (m, n)]
    weights = {f"c{i}": randn(*shape, dtype=dtype) for i, shape in enumerate(shapes_of_c)}
    names_of_c = [*weights, "_"]
    weights["b"] = randn(n, n, dtype=dtype)

    cases = itertools.product([0, 1], [0, 1], [(1.0, 1.0), (-0.5, 2.0)], names_of_c)
    nodes = [
        node("Gemm", f"a{trans_a} b {c}", f"y{i}", transA=trans_a, transB=trans_b, alpha=a, beta=b)
        for i, (trans_a, trans_b, (a, b), c) in enumerate(cases)
    ]
    if not constant_b:
        inputs, weights = inputs | weights, {}
    model = make_model(nodes, inputs, [item.output[0] for item in nodes], constants=weights)
    check(model, inputs, optimize=optimize)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_feed_forward_block_is_two_steps_at_any_length(threads):
    nodes = [
        node("MatMul", "x w1", "a"),
        node("Add", "a b1", "b"),
        node("Gelu", "b", "c"),
        node("MatMul", "c w2", "d"),
        node("Add", "d x", "y"),
    ]
    constants = {"w1": randn(50, 1100) / 7, "b1": randn(1100), "w2": randn(1100, 50) / 30}
    model = make_model(nodes, {"x": ["batch", "length", 50]}, constants=constants)
    assert operators(model) == ["FusedLinear", "FusedLinear"]
    sets = [{"x": randn(batch, length, 50)} for batch, length in [(1, 1), (3, 101), (2, 5)]]
    check(model, sets, peer="ort", threads=threads)


def test_the_input_is_not_overwritten_when_a_view_of_it_is_the_residual():
    nodes = [
        node("Relu", "x", "a"),
        node("Reshape", "a rows", "flat"),
        node("Reshape", "a batches", "batched"),
        node("MatMul", "batched w", "product"),
        node("Reshape", "flat batches", "skip"),
        node("Add", "product skip", "sum"),
        node("Relu", "sum", "b"),
        node("MatMul", "b w", "y"),
    ]
    inputs = {"x": randn(6000)}
    constants = {"rows": ints([-1, 150]), "batches": ints([2, -1, 150]), "w": randn(150, 150)}
    check(make_model(nodes, inputs, constants=constants), inputs)


@pytest.mark.parametrize("masked", [-np.inf, np.finfo(np.float32).min])
@pytest.mark.parametrize("threads", [1, 3])
def test_attention_at_any_length(masked, threads):
    heads, size = 3, 20
    nodes = [
        *(node("Reshape", f"{name} split", f"{name}_split") for name in "qkv"),
        node("Transpose", "q_split", "q_heads", perm=[0, 2, 1, 3]),
        node("Transpose", "k_split", "k_heads", perm=[0, 2, 3, 1]),
        node("Transpose", "v_split", "v_heads", perm=[0, 2, 1, 3]),
        node("MatMul", "q_heads k_heads", "products"),
        node("Mul", "products scale", "scaled"),
        node("Add", "scaled mask", "scores"),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights v_heads", "mixed"),
        node("Transpose", "mixed", "merged", perm=[0, 2, 1, 3]),
        node("Reshape", "merged join", "y"),
    ]
    shapes = {
        "q": ["batch", "queries", heads * size],
        "k": ["batch", "keys", heads * size],
        "v": ["batch", "keys", heads * size],
        "mask": ["batch", 1, 1, "keys"],
    }
    constants = {
        "split": ints([0, 0, heads, size]),
        "join": ints([0, 0, heads * size]),
        "scale": np.float32(size**-0.5),
    }
    model = make_model(nodes, shapes, constants=constants)
    assert operators(model) == ["FusedAttention"]

    def request(batch, queries, keys):
        mask = np.where(randn(batch, 1, 1, keys) < -0.5, masked, 0).astype(np.float32)
        mask[..., 0] = 0
        k, v = randn(2, batch, keys, heads * size)
        return {"q": randn(batch, queries, heads * size), "k": k, "v": v, "mask": mask}

    check(model, [request(1, 1, 1), request(2, 99, 67), request(3, 1, 130)], threads=threads)
