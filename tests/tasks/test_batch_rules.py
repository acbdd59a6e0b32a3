"""Which models may have their requests joined."""

import numpy as np
import onnx
import pytest
from support import ROOT, ints, make_model, node, randn
from support.tiny_encoders import encoder

from mini_infer.tasks._model import TaskModel

CONSTANTS = {"rows": ints([0]), "first": ints(0), "limit": np.float32(500), "w": randn(5, 2)}
CONSTANTS |= {"table": randn(300, 5) * np.linspace(1, 2, 300, dtype=np.float32)[:, None]}

INTERACTING = {
    "mean": [node("ReduceMean", "x rows", "m"), node("Sub", "x m", "y")],
    "softmax": [node("Softmax", "x", "y", axis=0)],
    "earlier_rows": [node("CumSum", "x first", "y")],
    "later_rows": [node("CumSum", "x first", "y", reverse=1)],
    "quantisation": [
        node("DynamicQuantizeLinear", "x", "q scale zero"),
        node("DequantizeLinear", "q scale zero", "y"),
    ],
    "only_beyond_a_limit": [
        node("ReduceMax", "x", "top"),
        node("Max", "top limit", "divisor"),
        node("Div", "x divisor", "y"),
    ],
    "only_through_a_class": [
        node("ReduceMean", "x rows", "m"),
        node("Sub", "x m", "centred"),
        node("MatMul", "centred w", "scores"),
        node("ArgMax", "scores", "y", axis=1),
    ],
    "number_of_rows": [
        node("Shape", "x", "count", end=1),
        node("Cast", "count", "divisor", to=onnx.TensorProto.FLOAT),
        node("Div", "x divisor", "y"),
    ],
    "row_by_row": [node("Transpose", "x", "t"), node("MatMul", "x t", "y")],
    "no_rows_left": [node("ReduceSum", "x rows", "y")],
    "size_from_data": [node("NonZero", "x", "places"), node("Transpose", "places", "y")],
    "chance": [node("RandomNormalLike", "x", "noise"), node("Add", "x noise", "y")],
}


@pytest.fixture
def rules_of(tmp_path):
    def find(model, **settings):
        onnx.save(model, tmp_path / "model.onnx")
        return TaskModel(tmp_path / "model.onnx", **settings).batch_rules

    return find


@pytest.mark.parametrize("name", INTERACTING)
def test_rows_that_affect_each_other_are_kept_apart(rules_of, target, name):
    rules = rules_of(make_model(INTERACTING[name], {"x": ["n", 5]}, constants=CONSTANTS), **target)
    assert not rules.joins_rows and rules.reason


def test_a_range_that_only_other_tokens_widen(rules_of):
    nodes = [node("Gather", "table ids", "x"), *INTERACTING["quantisation"]]
    model = make_model(nodes, {"ids": (np.int64, ["n", "length"])}, constants=CONSTANTS)
    assert "dynamic quantisation" in rules_of(model).reason


def test_independent_rows_are_joined(rules_of, target):
    assert rules_of(onnx.load(ROOT / "models/lenet5/lenet5.onnx"), **target).joins_rows

    nodes = [node("Conv", "x w", "a", strides=[2, 2]), node("Relu", "a", "y")]
    model = make_model(nodes, {"x": ["n", 3, "h", "w"]}, constants={"w": randn(4, 3, 11, 11)})
    rules = rules_of(model, **target)
    assert (rules.joins_rows, rules.mask, rules.reason) == (True, "", "")


def test_lengths_may_differ_only_where_the_mask_works(rules_of, target):
    assert rules_of(encoder(), **target).mask == "attention_mask"

    rules = rules_of(encoder(masked=False), **target)
    assert (rules.joins_rows, rules.mask) == (True, "")
    assert "padding changes the answer" in rules.reason
    assert sorted(rules.group([5, 6, 5, 6, 7], 8)) == [[0, 2], [1, 3], [4]]


def test_a_fixed_batch_is_not_joined(rules_of):
    rules = rules_of(make_model(node("Relu", "x", "y"), {"x": [1, 5]}))
    assert rules.reason == "'x' has no first axis of open size"
    assert rules.group([0, 0], 8) == [[0], [1]]
