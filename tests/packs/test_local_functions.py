"""A pack beats a model's function of the same name, and the function is the fallback."""

import numpy as np
import onnx
import pytest
from onnx import helper
from pack_support import example, fixture
from support import check, cli, inspect, make_model, node, operators, refusal, run
from support.control_flow import branch

PACK = {"pack_dirs": [fixture("manners")]}
X = np.float32([1, -2, 3])


def function(name, nodes, **more):
    opsets = [helper.make_opsetid(domain, 1) for domain in ("manners", "local", "absent")]
    domain = "manners" if name == "Scale" else "local"
    opsets.append(helper.make_opsetid("", 21))
    return helper.make_function(domain, name, ["a"], ["b"], nodes, opsets, **more)


def scale_function(*nodes):
    """It negates, where the pack multiplies by k, so that the answer tells who has run."""
    nodes = nodes or [node("Identity", "a", "t"), node("Neg", "t", "b")]
    return function("Scale", nodes, attribute_protos=[helper.make_attribute("k", 5.0)])


def scale(inputs="x", outputs="y", **fields):
    return node("Scale", inputs, outputs, domain="manners", **fields)


def model_of(nodes, *functions, inputs=None):
    return make_model(nodes, inputs or {"x": ["n"]}, functions=functions or [scale_function()])


def test_the_pack_wins_and_the_function_runs_without_it():
    model = model_of(scale(k=2.0))
    check(model, {"x": X}, expected={"y": 2 * X}, **PACK)
    check(model, {"x": X}, expected={"y": -X})


def test_the_functions_defaults_hold():
    check(model_of(scale()), {"x": X}, expected={"y": 5 * X}, **PACK)


@pytest.mark.parametrize(
    ("fields", "x", "reason"),
    [
        ({"k": -1.0}, X, "declines it: k must not be negative"),
        ({"other": 1}, X, "refuses it: the operator has no attribute 'other'"),
        ({}, X.astype(np.int32), "has no format for these types"),
    ],
)
def test_the_function_runs_a_node_that_the_pack_does_not_take(tmp_path, fields, x, reason):
    model = model_of(scale(**fields), inputs={"x": x})
    check(model, {"x": x}, expected={"y": -x}, **PACK)

    onnx.save(model, tmp_path / "model.onnx")
    warning = cli("inspect", tmp_path / "model.onnx", **PACK).stderr
    assert f"runs as the model's own function, since the pack manners {reason}" in warning


def test_each_call_is_decided_by_itself():
    model = model_of([scale("x", "p", k=-1.0), scale("p", "q", k=3.0), scale("q", "y", k=-1.0)])
    check(model, {"x": X}, expected={"y": 3 * X}, **PACK)
    assert operators(model, optimize=False, **PACK).count("Scale") == 1


def test_a_function_whose_nodes_cannot_run_does_not_stand_in_the_way():
    unusable = scale_function(node("Mystery", "a", "b", domain="absent"))
    model = model_of(scale(k=2.0), unusable)
    check(model, {"x": X}, expected={"y": 2 * X}, **PACK)
    assert inspect(model, **PACK)["missing_operators"] == []
    assert "k must not be negative" in refusal(model_of(scale(k=-2.0), unusable), **PACK)


def test_calls_inside_functions_and_branches():
    two = node("Constant", [], "two", value=np.float32([2]))
    inner = scale_function(two, node("Sub", "two a", "b"))
    outer = function("Outer", [scale("a", "t", k=3.0), scale("t", "b", k=-1.0)])
    choice = branch(
        "flag", "y", [node("Outer", "x", "then", domain="local")], [scale("x", "otherwise", k=7.0)]
    )
    nodes = [node("Outer", "w", "v", domain="local"), scale("v", "x", k=1.0), choice]
    model = model_of(nodes, inner, outer, inputs={"w": X, "flag": np.bool_(True)})

    x = 2 - 3 * X
    sets = [{"w": X, "flag": np.bool_(flag)} for flag in (True, False)]
    check(model, sets, expected=[{"y": 2 - 3 * x}, {"y": 7 * x}], **PACK)


def test_the_function_keeps_the_work_on_a_device_that_the_pack_lacks():
    model = model_of(scale(k=2.0, name="call"), scale_function(node("Relu", "a", "b")))
    toy = {"device": "toy", "pack_dirs": [fixture("manners"), example("toy_device")]}
    assert operators(model, **toy) == ["Relu"]
    assert operators(model, nodes={"call": {"pack": "manners"}}, **toy) == ["Scale"]


def test_a_plan_file_keeps_the_call_for_when_it_is_planned_again(tmp_path):
    onnx.save(model_of(scale(k=2.0)), tmp_path / "model.onnx")
    cli("build", tmp_path / "model.onnx", "-o", tmp_path / "model.plan")
    result = run(tmp_path / "model.plan", {"x": X}, optimize=False, **PACK)
    assert result["y"].tolist() == (2 * X).tolist()
