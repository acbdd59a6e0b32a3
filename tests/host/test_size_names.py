"""Exporters reuse the name of a size for sizes that differ."""

import numpy as np
import onnx
import pytest
from support import check, cli, expected_outputs, make_model, node, operators, randn, refusal

import mini_infer


def cross_attention():
    nodes = [
        node("MatMul", "q w", "projected"),
        node("Transpose", "memory", "keys", perm=[0, 2, 1]),
        node("MatMul", "projected keys", "scores"),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights memory", "y"),
    ]
    shape = ["batch", "sequence", 8]
    return make_model(nodes, {"q": shape, "memory": shape}, constants={"w": randn(8, 8) / 3})


def attention_inputs():
    sizes = [(2, 5, 2, 5), (2, 1, 2, 5), (2, 5, 2, 5), (3, 4, 1, 4), (1, 7, 2, 3), (2, 3, 2, 6)]
    return [{"q": randn(a, b, 8), "memory": randn(c, d, 8)} for a, b, c, d in sizes]


@pytest.mark.parametrize("optimize", [True, False])
def test_runs_go_back_and_forth_between_equal_and_unequal_sizes(target, optimize):
    check(cross_attention(), attention_inputs(), optimize=optimize, **target)


def test_a_plan_file_takes_them_too(tmp_path):
    model, sets = cross_attention(), attention_inputs()
    onnx.save(model, tmp_path / "model.onnx")
    cli("build", tmp_path / "model.onnx", "-o", tmp_path / "model.plan")
    (tmp_path / "model.onnx").unlink()
    check(tmp_path / "model.plan", sets, expected=expected_outputs(model, sets))


def test_one_input_may_give_a_name_two_sizes():
    nodes = [
        node("Shape", "x", "shape"),
        node("Transpose", "x", "t"),
        node("Reshape", "t shape", "y"),
    ]
    model = make_model(nodes, {"x": ["n", "n"]}, "y shape")
    check(model, [{"x": randn(*shape)} for shape in [(2, 2), (2, 3), (4, 1), (3, 3)]])


def test_names_that_hold_still_simplify_the_plan():
    nodes = [
        node("Shape", "z", "shape"),
        node("Expand", "x shape", "wide"),
        node("Neg", "wide", "y"),
    ]
    model = make_model(nodes, {"x": ["n", 3], "z": ["n", 3]})
    assert operators(model) == ["Neg"]
    check(model, [{"x": randn(n, 3), "z": randn(4, 3)} for n in (4, 1)])


def test_sizes_that_must_be_equal_are_refused_by_name():
    model = make_model(node("Add", "x z", "y", name="sum"), {"x": ["n"], "z": ["n"]})
    message = refusal(model, {"x": randn(2), "z": randn(3)})
    assert "the size 'n' is 2 in the input 'x' and 3 in 'z'" in message
    assert "node 'sum'" in message


def test_a_state_may_outgrow_the_size_whose_name_it_shares():
    model = make_model(node("Concat", "past x", "present", axis=0), {"past": ["n"], "x": ["n"]})
    model.graph.node.append(node("Neg", "present", "y"))
    model.graph.output.add(name="y")
    session = mini_infer.InferenceSession(model.SerializeToString(), state={"present": "past"})

    state, expected = session.create_state(), np.zeros(2, np.float32)
    for length in (2, 1, 3):
        x = randn(length)
        expected = np.concatenate([expected, x])
        np.testing.assert_array_equal(session.run(["y"], {"x": x}, state=state)[0], -expected)
