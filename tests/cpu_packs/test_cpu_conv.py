"""The cpu_conv pack's convolutions, from the model to the answer."""

import numpy as np
import pytest
from support import INSTRUCTION_SETS, check, cli, inspect, make_model, node, randn, run

# The input's shape, the weights' shape and the fields.
CONVOLUTIONS = {
    "stem": ((2, 3, 29, 31), (21, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    "gray": ((1, 1, 12, 13), (6, 1, 5, 5), {}),
    "patches": ((1, 3, 17, 16), (10, 3, 4, 4), {"strides": [4, 4]}),
    "pointwise": ((2, 37, 5, 7), (70, 37, 1, 1), {}),
    "strided_pointwise": ((1, 20, 7, 9), (9, 20, 1, 1), {"strides": [2, 3]}),
    "winograd": ((2, 48, 21, 18), (50, 48, 3, 3), {"pads": [1, 0, 2, 1]}),
    "dilated": ((1, 17, 11, 12), (19, 17, 3, 3), {"dilations": [2, 3], "pads": [2, 0, 1, 4]}),
    "grouped": ((1, 12, 8, 9), (15, 4, 3, 2), {"group": 3, "auto_pad": "SAME_LOWER"}),
    "small_groups": ((2, 36, 9, 16), (36, 4, 3, 3), {"group": 9, "pads": [1, 1, 1, 1]}),
    "depthwise": ((2, 35, 10, 17), (35, 1, 3, 3), {"group": 35, "pads": [1, 1, 1, 1]}),
    "depthwise_picture": ((1, 3, 9, 9), (3, 1, 5, 5), {"group": 3, "strides": [2, 2]}),
    "depth_multiplier": ((1, 5, 8, 8), (10, 1, 3, 3), {"group": 5}),
    "signal": ((2, 9, 50), (11, 9, 4), {"strides": [3], "auto_pad": "SAME_UPPER"}),
    "volume": ((1, 5, 4, 6, 7), (8, 5, 2, 3, 3), {"pads": [1, 0, 1, 0, 1, 1]}),
    "planes_of_a_volume": ((2, 32, 3, 12, 13), (32, 32, 1, 3, 3), {"pads": [0, 1, 1, 0, 1, 1]}),
}


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("constant_weights", [True, False])
@pytest.mark.parametrize("threads", [1, 3])
def test_convolutions(optimize, constant_weights, threads):
    nodes, inputs, weights = [], {}, {}
    for name, (x, w, fields) in CONVOLUTIONS.items():
        nodes.append(node("Conv", f"{name}_x {name}_w {name}_b", name, **fields))
        inputs[f"{name}_x"] = randn(*x)
        weights |= {f"{name}_w": randn(*w), f"{name}_b": randn(w[0])}
    if not constant_weights:
        inputs, weights = inputs | weights, {}

    model = make_model(nodes, inputs, list(CONVOLUTIONS), constants=weights)
    check(model, inputs, peer="ort", optimize=optimize, threads=threads)


TRANSPOSED = {
    "depthwise_odd": (
        (2, 37, 5, 7),
        (37, 1, 4, 3),
        {"group": 37, "strides": [2, 3], "pads": [1, 0, 2, 1]},
    ),
    "depthwise_1d": ((3, 5, 11), (5, 1, 3), {"group": 5, "strides": [2], "dilations": [3]}),
    "doubling": ((2, 20, 5, 6), (20, 17, 2, 2), {"strides": [2, 2]}),
    "overlapping": ((1, 7, 6, 5), (7, 9, 4, 3), {"strides": [2, 3], "pads": [1, 0, 2, 1]}),
    "dilated": ((1, 4, 5, 5), (4, 3, 3, 2), {"dilations": [2, 3], "strides": [3, 2]}),
    "padded": ((1, 3, 4, 4), (3, 2, 3, 3), {"strides": [2, 2], "output_padding": [1, 1]}),
    "grouped": ((2, 6, 4, 3), (6, 5, 3, 3), {"group": 3, "strides": [2, 1]}),
    "signal": ((1, 33, 90), (33, 19, 16), {"strides": [8], "pads": [4, 4]}),
    "volume": ((1, 3, 3, 4, 2), (3, 4, 2, 3, 2), {"strides": [2, 2, 1], "auto_pad": "SAME_UPPER"}),
}


@pytest.mark.parametrize("constant_weights", [True, False])
def test_transposed_convolutions(constant_weights):
    nodes, inputs, weights = [], {}, {}
    for name, (x, w, fields) in TRANSPOSED.items():
        nodes.append(node("ConvTranspose", f"{name}_x {name}_w {name}_b", name, **fields))
        inputs[f"{name}_x"] = randn(*x)
        weights |= {f"{name}_w": randn(*w), f"{name}_b": randn(w[1] * fields.get("group", 1))}
    if not constant_weights:
        inputs, weights = inputs | weights, {}
    check(make_model(nodes, inputs, list(TRANSPOSED), constants=weights), inputs, peer="ort")


def residual_block(channels, kernel, group=1, activation="Relu", **activation_fields):
    pads = [kernel // 2] * 4
    nodes = [
        node("Conv", "x w1", "skip"),
        node("Conv", "x w2 b", "sum", pads=pads, group=group),
        node("Add", "sum skip", "total"),
        node(activation, "total", "y", **activation_fields),
    ]
    constants = {
        "w1": randn(channels, channels, 1, 1) / 4,
        "w2": randn(channels, channels // group, kernel, kernel) / 8,
        "b": randn(channels),
    }
    return make_model(nodes, {"x": ["n", channels, "h", "w"]}, constants=constants)


@pytest.mark.parametrize(("kernel", "group"), [(1, 1), (3, 1), (3, 36), (5, 2)])
@pytest.mark.parametrize("activation", ["Relu", "HardSwish"])
def test_one_context_runs_a_fused_block_at_many_sizes(kernel, group, activation):
    sizes = [(1, 14, 14), (3, 1, 1), (1, 45, 38), (2, 2, 9), (1, 14, 14)]
    sets = [{"x": randn(n, 36, h, w)} for n, h, w in sizes]
    check(residual_block(36, kernel, group, activation), sets, peer="ort")


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_the_instruction_set_can_be_capped(isa, monkeypatch):
    monkeypatch.setenv("MINI_INFER_CPU_ISA", isa)
    check(residual_block(40, 3), {"x": randn(1, 40, 15, 16)}, peer="ort")


def test_an_unknown_instruction_set_is_named(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(residual_block(8, 1).SerializeToString())
    assert "avx3 is ignored" in cli("inspect", path, env={"MINI_INFER_CPU_ISA": "avx3"}).stderr


@pytest.mark.parametrize("kernel", [1, 3])
@pytest.mark.parametrize("skip", ["Identity", "Relu"])
def test_the_input_is_not_overwritten_when_it_is_also_the_residual(kernel, skip):
    nodes = [
        node("Conv", "x w", "a", pads=[kernel // 2] * 4),
        node(skip, "a", "skip"),
        node("Conv", "a w", "b", pads=[kernel // 2] * 4),
        node("Add", "b skip", "c"),
        node("Conv", "c w", "y", pads=[kernel // 2] * 4),
    ]
    inputs = {"x": randn(1, 80, 20, 20)}
    model = make_model(nodes, inputs, constants={"w": randn(80, 80, kernel, kernel) / 16})
    check(model, inputs, peer="ort")


def test_shared_weights_are_packed_for_each_use():
    nodes = [
        node("Conv", "x w", "dense", pads=[1, 1, 1, 1]),
        node("Conv", "x w", "strided", strides=[2, 2]),
        node("Conv", "wide w", "grouped", group=2),
    ]
    inputs = {"x": randn(1, 24, 30, 30), "wide": randn(1, 48, 5, 5)}
    model = make_model(nodes, inputs, "dense strided grouped", constants={"w": randn(24, 24, 3, 3)})
    check(model, inputs, peer="ort")


def test_a_half_precision_model():
    inputs = {"x": randn(1, 6, 7, 7, dtype=np.float16)}
    constants = {"w": randn(5, 6, 3, 3, dtype=np.float16), "b": randn(5, dtype=np.float16)}
    check(make_model(node("Conv", "x w b", "y"), inputs, constants=constants), inputs)


def test_an_empty_batch():
    assert run(residual_block(8, 3), {"x": randn(0, 8, 5, 5)})["y"].shape == (0, 8, 5, 5)


def test_a_network_stays_channels_last_from_its_picture_to_its_features():
    nodes = [
        node("Conv", "x w1", "a", strides=[2, 2]),
        node("Relu", "a", "b"),
        node("MaxPool", "b", "c", kernel_shape=[2, 2]),
        node("Conv", "c w2", "d"),
        node("GlobalAveragePool", "d", "y"),
    ]
    constants = {"w1": randn(16, 3, 3, 3), "w2": randn(24, 16, 3, 3)}
    steps = inspect(make_model(nodes, {"x": [1, 3, 32, 32]}, constants=constants))["steps"]
    assert [step["op"].rpartition("::")[2] for step in steps] == [
        "FusedConv",
        "MaxPool",
        "FusedConv",
        "GlobalAveragePool",
    ]
