"""Each model.plan was written by `mini-infer build` of its release, and is never written again."""

import ml_dtypes
import numpy as np
import onnx
from onnx import helper
from support import ROOT, assert_close, expected_outputs, inspect, ints, make_model, node, randn

import mini_infer

PLAN_1_0 = ROOT / "tests/abi/v1/model.plan"
PLAN_1_1 = ROOT / "tests/abi/v1.1/model.plan"


def wave(*shape):
    return np.sin(np.arange(np.prod(shape), dtype=np.float32)).reshape(shape)


def model_of_1_0():
    """It has each part of the format: open sizes, a default, a body, a sequence and metadata."""
    body = helper.make_graph(
        [node("Identity", "go", "again"), node("Add", "sum step", "next")],
        "body",
        [
            helper.make_tensor_value_info("turn", onnx.TensorProto.INT64, []),
            helper.make_tensor_value_info("go", onnx.TensorProto.BOOL, []),
            helper.make_tensor_value_info("sum", onnx.TensorProto.FLOAT, None),
        ],
        [onnx.ValueInfoProto(name=name) for name in ("again", "next")],
    )
    nodes = [
        node("Conv", "x w", "c", pads=[1, 1, 1, 1], name="stem"),
        node("LeakyRelu", "c", "r", alpha=0.25),
        node("Pad", "r pads", "p", mode="edge"),
        node("Shape", "p", "shape"),
        node("ConstantOfShape", "shape", "step", value=np.float32([0.5])),
        node("Loop", "count _ p", "y", body=body),
        node("SplitToSequence", "y", "parts", axis=1),
        node("SequenceAt", "parts last", "channel"),
    ]
    constants = {"w": wave(4, 3, 3, 3), "pads": ints([0, 0, 1, 0, 0, 0, 0, 2])}
    constants |= {"count": ints(3), "last": ints(-1)}
    inputs = {"x": ["batch", 3, "height", 5], "count": ints(0)}
    model = make_model(nodes, inputs, "y channel", constants=constants, producer_name="tests")
    helper.set_model_props(model, {"purpose": "compatibility"})
    return model


def model_of_1_1():
    """It has what the format gained: strings, 4-bit weights, a function and declared outputs."""
    nodes = [
        node("DequantizeLinear", "q scales", "w", axis=0, block_size=4),
        node("MatMul", "x w", "product"),
        node("Squash", "product", "y", domain="local"),
        node("ArgMax", "y", "best", axis=1, keepdims=0),
        node("Gather", "names best", "label"),
    ]
    constants = {
        "q": (7 * wave(8, 3)).round().astype(ml_dtypes.int4),
        "scales": 0.1 + np.abs(wave(2, 3)) / 10,
        "names": np.array(["", "two words", "caf\u00e9"], object),
    }
    model = make_model(nodes, {"x": ["batch", 8]}, "y label", constants=constants)
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", 3])
    )
    body = [node("Softsign", "a", "b")]
    model.functions.append(
        helper.make_function("local", "Squash", ["a"], ["b"], body, model.opset_import[:1])
    )
    return model


def test_a_plan_of_1_1_gives_its_models_answers():
    session = mini_infer.InferenceSession(PLAN_1_1)
    assert session.get_outputs()[0].shape == ["batch", 3]

    feed = {"x": randn(37, 8)}
    (expected,) = expected_outputs(model_of_1_1(), [feed], "reference")
    y, labels = session.run(None, feed)
    assert_close(y, expected["y"])
    assert labels.tolist() == expected["label"].tolist()


def test_a_plan_of_1_0_gives_its_models_answers():
    session = mini_infer.InferenceSession(PLAN_1_0)
    sets = [{"x": randn(2, 3, 6, 5)}, {"x": randn(1, 3, 9, 5), "count": ints(5)}]
    for feed, expected in zip(sets, expected_outputs(model_of_1_0(), sets, "ort"), strict=True):
        for name, actual in zip(("y", "channel"), session.run(None, feed), strict=True):
            assert_close(actual, expected[name])


def test_a_plan_of_1_0_keeps_its_interface_and_settings():
    session = mini_infer.InferenceSession(PLAN_1_0)
    assert session.get_inputs()[0].shape == ["batch", 3, "height", 5]
    assert session.get_modelmeta().producer_name == "tests"
    assert session.get_modelmeta().custom_metadata_map == {"purpose": "compatibility"}

    # It was built with `optimize: false`, so nothing is fused.
    assert "LeakyRelu" in [step["op"] for step in inspect(PLAN_1_0)["steps"]]
