"""Models that are not quite as the standard has them, but as tools really write them."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import check, cli, inspect, ints, make_model, node, randn, refusal
from support.control_flow import branch, declare

TRUE = np.array(True)


def warnings_of(model, folder):
    onnx.save(model, folder / "model.onnx")
    return cli("inspect", folder / "model.onnx").stderr


@pytest.mark.parametrize("differs", [False, True])
def test_the_last_of_two_initializers_counts(tmp_path, differs):
    first, x = randn(3), randn(3)
    last = randn(3) if differs else first
    model = make_model(node("Add", "x w", "y"), {"x": [3]}, constants={"w": first})
    model.graph.initializer.append(numpy_helper.from_array(last, "w"))

    check(model, {"x": x}, expected={"y": x + last})
    assert ("'w' is listed with different values" in warnings_of(model, tmp_path)) == differs


def test_an_initializer_may_be_listed_twice_in_a_body_or_for_an_input():
    w, x = randn(3), randn(3)
    choice = branch("c", "y", [node("Add", "x inner", "t")], [node("Add", "x inner", "t")])
    for attribute in choice.attribute:
        attribute.g.initializer.extend([numpy_helper.from_array(w, "inner")] * 2)
    model = make_model(choice, {"x": [3], "c": TRUE}, constants={"x": x})
    model.graph.initializer.append(model.graph.initializer[0])
    check(model, {"c": TRUE}, expected={"y": x + w})


def test_attributes_that_begin_with_two_underscores_are_the_tools_own():
    graph = helper.make_graph([], "note", [], [])
    notes = {"__id": 7, "__scope": "block", "__origin": graph, "__all": [graph]}
    nodes = [
        node("Constant", "", "w", value_floats=[1.0, 2.0], **notes),
        node("Add", "x w", "y", **notes),
    ]
    x = randn(2)
    check(make_model(nodes, {"x": x}), {"x": x}, expected={"y": x + np.float32([1, 2])})
    assert "no attribute '_id'" in refusal(make_model(node("Neg", "x", "y", _id=1), {"x": x}))


@pytest.mark.parametrize("ahead", [0, 1])
def test_an_opset_newer_than_the_packs_is_remarked(tmp_path, ahead):
    opset = onnx.defs.onnx_opset_version() + ahead
    warnings = warnings_of(make_model(node("Neg", "x", "y"), {"x": [2]}, opset=opset), tmp_path)
    assert (f"the model has opset {opset}" in warnings) == bool(ahead)


@pytest.mark.parametrize(
    ("declared", "shown"), [(["batch", 3], ["batch", 3]), ([None, 3], [None, 3]), (None, [None, 3])]
)
def test_outputs_show_no_name_of_the_planners_own(declared, shown):
    nodes = [
        branch("c", "y", [node("Neg", "x", "t")], [node("Concat", "x x", "t", axis=0)]),
        node("Concat", "y x", "longer", axis=0),
        node("Neg", "unnamed", "plain"),
    ]
    model = make_model(
        nodes, {"x": ["batch", 3], "unnamed": [None, 3], "c": TRUE}, "y longer plain"
    )
    declare(model.graph, **dict.fromkeys(["y", "longer", "plain"], (np.float32, declared)))
    assert [output["shape"] for output in inspect(model)["outputs"]] == [shown] * 3


LATE_NODES = {
    "Resize": (node("Resize", "d _ _ late", "v", mode="nearest"), ints([1, 2, 6, 6])),
    "Reshape": (node("Reshape", "d late", "v"), ints([3, 6])),
    "Expand": (node("Expand", "d late", "v"), ints([2, 2, 3, 3])),
    "Tile": (node("Tile", "d late", "v"), ints([1, 1, 2, 1])),
    "Pad": (node("Pad", "d late", "v"), ints([0, 0, 1, 0, 0, 0, 0, 2])),
    "Slice": (node("Slice", "d late ends", "v"), ints([0, 1])),
    "Unsqueeze": (node("Unsqueeze", "d late", "v"), ints([2])),
}


@pytest.mark.parametrize("op", LATE_NODES)
def test_quantisation_around_a_node_whose_size_the_data_decides(op):
    step, late = LATE_NODES[op]
    nodes = [
        node("QuantizeLinear", "x scale zero", "q"),
        node("DequantizeLinear", "q scale zero", "d"),
        step,
        node("QuantizeLinear", "v scale zero", "r"),
        node("DequantizeLinear", "r scale zero", "y"),
    ]
    inputs = {"x": randn(1, 2, 3, 3), "late": late}
    constants = {"scale": np.float32(0.125), "zero": np.int8(0), "ends": ints([1, 2])}
    check(make_model(nodes, inputs, constants=constants), inputs, peer="ort")
