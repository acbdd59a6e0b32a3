"""Placement, copies, conversions, and record and replay, on a device that needs no GPU."""

import numpy as np
import pytest
from pack_support import convolutions, example, steps
from support import (
    check,
    cli,
    expected_outputs,
    ints,
    make_model,
    node,
    randn,
    refusal,
    verify,
    write_case,
)

TOY = {"device": "toy", "pack_dirs": [example("toy_device"), example("keep_above")]}
IMAGES = [(1, 3, 6, 7), (2, 3, 5, 5), (1, 3, 6, 7)]


def images():
    return [{"x": randn(*shape)} for shape in IMAGES]


def report_of_runs(folder, model, repeat):
    sets = images()[:1]
    case = write_case(folder, model, zip(sets, expected_outputs(model, sets), strict=True))
    return verify(case, repeat=repeat, **TOY)["cases"][0]["sets"][0]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("device", ["toy", "toy:3"])
def test_a_network_runs_wholly_on_the_device(device, precision):
    model = convolutions(node("Relu", "a", "r"), node("Add", "r a", "b"))
    settings = TOY | {"device": device, "precision": precision, "cpu_fallback": "error"}
    check(model, images(), **settings)


def test_a_device_that_does_not_exist_is_named():
    assert "toy:4" in refusal(convolutions(node("Relu", "a", "b")), **TOY | {"device": "toy:4"})


def test_a_run_that_repeats_is_replayed(tmp_path):
    model = convolutions(node("Relu", "a", "b"))
    first = report_of_runs(tmp_path, model, repeat=1)
    assert first["recordings"] == 0

    later = report_of_runs(tmp_path, model, repeat=3)
    assert (later["recordings"], later["unrecorded_steps"]) == (1, 0)


def test_a_replay_reads_new_data():
    check(convolutions(node("Relu", "a", "b")), [{"x": randn(1, 3, 6, 7)} for _ in range(4)], **TOY)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_node_without_a_plugin_runs_on_the_cpu_between_copies(precision):
    model = convolutions(node("Sigmoid", "a", "b", name="stray"))
    plan = steps(model, precision=precision, **TOY)

    (stray,) = [step for step in plan if step["op"] == "Sigmoid"]
    assert stray["device"] == "cpu"
    assert [step["kind"] for step in plan].count("copy") == 2
    check(model, images(), precision=precision, **TOY)


def test_the_fallback_warns_or_fails_by_the_nodes_name(tmp_path):
    model = convolutions(node("Sigmoid", "a", "b", name="stray"))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert "'stray'" in cli("inspect", tmp_path / "model.onnx", **TOY).stderr
    assert "'stray'" in refusal(model, cpu_fallback="error", **TOY)


def test_a_plain_plugin_works_inside_an_fp16_channels_last_network():
    model = convolutions(node("Tanh", "a", "b"))
    plan = steps(model, precision="fp16", **TOY)

    results = [(s["op"], s["outputs"][0]["dtype"], s["outputs"][0]["layout"]) for s in plan]
    assert results[1:5] == [
        ("Conv", "float16", "channels_last"),
        ("Convert", "float32", "linear"),
        ("Tanh", "float32", "linear"),
        ("Convert", "float16", "channels_last"),
    ]
    check(model, images(), precision="fp16", **TOY)


def test_a_plain_cuda_plugin_works_inside_a_channels_last_network(cuda_target):
    settings = {"pack_dirs": [example("add")], "cpu_fallback": "error", **cuda_target}
    ours = node("AddPlugin", "a", "b", domain="custom", valueToAdd=0.5)
    model = convolutions(ours)

    reference = convolutions(
        node("Constant", "", "half", value_float=0.5), node("Add", "a half", "b")
    )
    for index, initializer in enumerate(model.graph.initializer):
        reference.graph.initializer[index].CopyFrom(initializer)
    sets = images()
    check(model, sets, expected=expected_outputs(reference, sets), **settings)


def test_a_shape_computed_on_the_host_steers_a_view():
    nodes = [
        node("Relu", "x", "r"),
        node("Shape", "r", "batch", end=1),
        node("Concat", "batch rest", "shape", axis=0),
        node("Reshape", "r shape", "flat"),
        node("Mul", "flat flat", "y"),
    ]
    model = make_model(nodes, {"x": ["n", 3, "h", "w"]}, constants={"rest": ints([-1])})
    check(model, images(), cpu_fallback="error", **TOY)


def test_a_size_that_the_data_decides_crosses_to_the_device():
    nodes = [
        node("Add", "x x", "twice"),
        node("KeepAbove", "twice", "kept", domain="custom"),
        node("Mul", "kept kept", "y"),
    ]
    sets = [{"x": randn(20) + shift} for shift in (0, 1, -9, 0)]
    expected = [{"y": np.square(2 * one["x"][one["x"] > 0])} for one in sets]
    check(make_model(nodes, {"x": [20]}), sets, expected=expected, **TOY)
