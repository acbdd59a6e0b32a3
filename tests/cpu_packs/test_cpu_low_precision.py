"""The cpu_low_precision pack, on models as onnxruntime.quantization writes them."""

from pathlib import Path

import numpy as np
import pytest
from onnxruntime.quantization import QuantFormat, QuantType
from support import (
    check,
    inspect,
    make_model,
    node,
    operators,
    randn,
    run,
)
from support.control_flow import loop
from support.quantization import assert_rounds_alike, quantize


def small_network():
    nodes = [
        node("Conv", "x w1 b1", "a", strides=[2, 2], pads=[1, 1, 1, 1]),
        node("Relu", "a", "b"),
        node("MaxPool", "b", "c", kernel_shape=[2, 2]),
        node("Conv", "c w2", "d", group=18, pads=[1, 1, 1, 1]),
        node("Conv", "d w3 b3", "e"),
        node("Add", "e c", "f"),
        node("Relu", "f", "g"),
        node("Conv", "g w4", "y", group=2),
    ]
    constants = {
        "w1": randn(18, 3, 3, 3) / 5,
        "b1": randn(18),
        "w2": randn(18, 1, 3, 3) / 3,
        "w3": randn(18, 18, 1, 1) / 4,
        "b3": randn(18),
        "w4": randn(70, 9, 2, 3),
    }
    return make_model(nodes, {"x": ["n", 3, "h", "w"]}, constants=constants)


def images():
    return [{"x": randn(n, 3, h, w)} for n, h, w in [(2, 20, 23), (1, 9, 11), (1, 40, 16)]]


def feed_forward():
    nodes = [
        node("MatMul", "x w1", "a"),
        node("Add", "a b1", "b"),
        node("Gelu", "b", "c"),
        node("MatMul", "c w2", "d"),
        node("Add", "d x", "y"),
    ]
    constants = {"w1": randn(50, 301) / 7, "b1": randn(301), "w2": randn(301, 50) / 17}
    return make_model(nodes, {"x": ["batch", "length", 50]}, constants=constants)


def texts():
    return [{"x": randn(batch, length, 50)} for batch, length in [(3, 101), (1, 7), (2, 5)]]


TYPES = [
    (QuantType.QUInt8, QuantType.QInt8),
    (QuantType.QInt8, QuantType.QInt8),
    (QuantType.QUInt8, QuantType.QUInt8),
]


@pytest.mark.parametrize(("activations", "weights"), TYPES)
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_static_network_stays_in_bytes(activations, weights, per_channel, tmp_path):
    model, sets = small_network(), images()
    options = {"activation_type": activations, "weight_type": weights, "per_channel": per_channel}
    quantized = quantize(model, tmp_path, sets, **options)

    layers = ["QuantizedConv", "MaxPool", "QuantizedConv", "QuantizedConv", "QuantizedConv"]
    assert operators(quantized) == ["Quantize", *layers, "Dequantize"]
    assert_rounds_alike(model, quantized, sets, threads=3)


def test_symmetric_activations_keep_their_relu(tmp_path):
    model, sets = small_network(), images()
    options = {"ActivationSymmetric": True, "QDQKeepRemovableActivations": True}
    assert_rounds_alike(model, quantize(model, tmp_path, sets, extra_options=options), sets)


@pytest.mark.parametrize(
    ("make", "inputs", "op", "layer"),
    [
        (small_network, images, "Conv", "QuantizedConv"),
        (feed_forward, texts, "MatMul", "QuantizedLinear"),
    ],
)
@pytest.mark.parametrize("form", [QuantFormat.QOperator, QuantFormat.QDQ])
@pytest.mark.parametrize("per_channel", [False, True])
def test_layers_among_floats(make, inputs, op, layer, form, per_channel, tmp_path):
    model, sets = make(), inputs()
    options = {"quant_format": form, "per_channel": per_channel, "op_types_to_quantize": [op]}
    quantized = quantize(model, tmp_path, sets, activation_type=QuantType.QUInt8, **options)

    assert operators(quantized).count(layer) == sum(n.op_type == op for n in model.graph.node)
    assert_rounds_alike(model, quantized, sets)


@pytest.mark.parametrize("weights", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamic_feed_forward_block(weights, per_channel, tmp_path):
    model = feed_forward()
    quantized = quantize(model, tmp_path, weight_type=weights, per_channel=per_channel)
    assert operators(quantized) == ["DynamicQuantize", "QuantizedLinear"] * 2
    assert_rounds_alike(model, quantized, texts(), threads=3)


def test_dynamic_convolutions(tmp_path):
    model = small_network()
    quantized = quantize(model, tmp_path, weight_type=QuantType.QUInt8)
    assert operators(quantized).count("QuantizedConv") == 4
    assert_rounds_alike(model, quantized, images())


@pytest.mark.parametrize(
    ("op", "x", "w", "bias", "layer"),
    [
        ("ConvInteger", (2, 19, 45), (21, 19, 7), (1, 21, 1), "QuantizedConv"),
        ("ConvInteger", (1, 5, 9, 11), (18, 5, 3, 3), (1, 18, 1, 1), "QuantizedConv"),
        ("MatMulInteger", (5, 37), (37, 19), (3, 1, 19), "QuantizedLinear"),
    ],
)
def test_a_bias_that_is_rounded_at_run_time(op, x, w, bias, layer):
    nodes = [
        node("DynamicQuantizeLinear", "x", "bytes x_scale x_zero"),
        node("Mul", "x_scale w_scale", "scale"),
        node("Div", "bias scale", "steps"),
        node("Floor", "steps", "whole_steps"),
        node("Cast", "whole_steps", "rounded_bias", to=6),
        node(op, "bytes w x_zero w_zero", "sums"),
        node("Add", "sums rounded_bias", "biased"),
        node("Cast", "biased", "floats", to=1),
        node("Mul", "floats scale", "y"),
    ]
    constants = {
        "w": (randn(*w) * 30 + 120).clip(0, 255).astype(np.uint8),
        "w_scale": np.float32(0.01),
        "w_zero": np.uint8(117),
        "bias": randn(*bias),
    }
    model = make_model(nodes, {"x": list(x)}, constants=constants)
    assert layer in operators(model)
    check(model, {"x": randn(*x)}, peer="ort")


def rounded(name, result, scale="scale"):
    return [
        node("QuantizeLinear", f"{name} {scale} zero", f"{name}_bytes"),
        node("DequantizeLinear", f"{name}_bytes {scale} zero", result),
    ]


def between_bytes(nodes, dtype, shape=("n", 6, 7, 9)):
    """The nodes turn the floats `real`, and maybe `other`, into `result`."""
    nodes = [
        node("DequantizeLinear", "x scale zero", "real"),
        node("DequantizeLinear", "z fine zero", "other"),
        node("DequantizeLinear", "zero scale", "number"),
        *nodes,
        node("QuantizeLinear", "result coarse zero", "y"),
    ]
    constants = {"scale": 0.0313, "fine": 0.00417, "coarse": 0.0271, "wide": [[[[[1.5]]]]]}
    constants = {name: np.float32(value) for name, value in constants.items()}
    constants |= {"zero": dtype(101 if dtype == np.uint8 else -27), "sizes": np.int64([2, 4])}
    return make_model(nodes, dict.fromkeys("xz", (dtype, shape)), constants=constants)


def every_byte(dtype):
    def shuffled(shape):
        return np.argsort(randn(*shape), axis=None).reshape(shape).astype(dtype)

    return [{name: shuffled((batch, 6, 7, 9)) for name in "xz"} for batch in (1, 53)]


BETWEEN_BYTES = {
    "silu": (
        [node("Sigmoid", "real", "s"), *rounded("s", "t", "fine"), node("Mul", "real t", "result")],
        ["LookUp"],
    ),
    "gelu": (
        [
            node("Div", "real number", "a"),
            node("Erf", "a", "b"),
            *rounded("b", "c"),
            node("Sub", "c scale", "d"),
            node("Add", "d real", "result"),
        ],
        ["LookUp"],
    ),
    "leaky": ([node("LeakyRelu", "real", "result", alpha=0.3)], ["LookUp"]),
    "split and joined": (
        [
            node("Split", "real sizes", "a b", axis=-3),
            node("Concat", "b other a", "result", axis=1),
        ],
        ["Split", "LookUp", "LookUp", "LookUp", "Concat"],
    ),
    "moved": (
        [
            node("Transpose", "real", "a", perm=[0, 3, 1, 2]),
            *rounded("a", "b"),
            node("Flatten", "b", "result"),
        ],
        ["Transpose", "Reshape", "LookUp"],
    ),
    "two tensors": (
        [node("Mul", "real other", "result")],
        ["Dequantize", "Dequantize", "Mul", "Quantize"],
    ),
    "widened": ([node("Mul", "real wide", "result")], ["Dequantize", "Mul", "Quantize"]),
}


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("case", BETWEEN_BYTES)
def test_a_function_of_one_byte_is_a_table(case, dtype):
    nodes, expected = BETWEEN_BYTES[case]
    model = between_bytes(nodes, dtype)
    assert sorted(operators(model)) == sorted(expected)
    check(model, every_byte(dtype), threads=3)


def test_a_loop_has_dequantised_weights_as_constants():
    nodes = [
        node("DequantizeLinear", "w scale", "real_w"),
        loop("n _ x", "y", [node("MatMul", "h real_w", "next")], "h", "next"),
    ]
    constants = {"w": (randn(40, 40) * 30).astype(np.int8), "scale": np.float32(0.005)}
    model = make_model(nodes, {"n": (np.int64, []), "x": [1, 40]}, constants=constants)

    (step,) = inspect(model)["steps"]
    assert len(step["inputs"]) == 2
    x, w = randn(1, 40), constants["w"] * constants["scale"]
    check(model, {"n": np.int64(3), "x": x}, expected={"y": x @ w @ w @ w})


@pytest.mark.parametrize("depth", [1, 67, 1031])
def test_a_product_of_two_quantised_activations(depth):
    product = node("QLinearMatMul", "a step a_zero b step b_zero y_step a_zero", "y")
    inputs = {"a": (np.uint8, [3, "m", "k"]), "b": (np.uint8, [3, "k", "n"])}
    constants = {"a_zero": np.uint8(131), "b_zero": np.uint8(120), "step": np.float32(1)}
    constants["y_step"] = np.float32(2 ** np.round(np.log2(50 * depth**0.5)))
    a, b = (
        (randn(3, *shape) * 40 + 125).clip(0, 255).astype(np.uint8)
        for shape in [(13, depth), (depth, 29)]
    )

    sums = (a.astype(np.int64) - 131) @ (b.astype(np.int64) - 120)
    expected = (np.round(sums / constants["y_step"]) + 131).clip(0, 255).astype(np.uint8)
    model = make_model(product, inputs, constants=constants)
    check(model, {"a": a, "b": b}, expected={"y": expected})


def dequantized_product(weights, scale, axis=1):
    nodes = [
        node("DequantizeLinear", "x one", "real_x"),
        node("DequantizeLinear", "w scale", "real_w", axis=axis),
        node("MatMul", "real_x real_w", "y"),
    ]
    constants = {"one": np.float32(1), "w": weights.astype(np.int8), "scale": np.float32(scale)}
    return make_model(nodes, {"x": (np.uint8, ["n", len(weights)])}, constants=constants)


@pytest.mark.parametrize("extreme_rows", [4, 512])
@pytest.mark.parametrize("weight", [127, -128])
def test_no_sum_saturates(extreme_rows, weight):
    weights = np.ones((512, 40), np.int64)
    weights[:extreme_rows] = weight
    x = np.full((7, 512), 255, np.uint8)
    model = dequantized_product(weights, 1)
    assert operators(model) == ["QuantizedLinear"]
    np.testing.assert_array_equal(run(model, {"x": x})["y"], x @ weights)


@pytest.mark.parametrize(("depth", "axis"), [(8, 0), (70000, 1)])
def test_what_integers_cannot_do_runs_in_floats(depth, axis):
    """Scales along the depth, and sums that would pass 32 bits."""
    model = dequantized_product(np.full((depth, 8), 127), np.arange(1, 9), axis)
    assert "QuantizedLinear" not in operators(model)
    check(model, {"x": np.full((2, depth), 255, np.uint8)})


def processor_has(*words):
    return set(words) <= set(Path("/proc/cpuinfo").read_text().split())


needs_amx = pytest.mark.skipif(not processor_has("amx_bf16"), reason="this processor lacks AMX")


@pytest.mark.parametrize(("make", "inputs"), [(small_network, images), (feed_forward, texts)])
def test_bfloat16(make, inputs):
    gains = processor_has("amx_bf16") or processor_has("avx512_bf16", "AuthenticAMD")
    assert any(op.startswith("BFloat16") for op in operators(make(), precision="bf16")) == gains
    check(make(), inputs(), precision="bf16")


def residual_block():
    nodes = [
        node("Conv", "x w1", "a", pads=[1, 1, 1, 1]),
        node("Relu", "a", "b"),
        node("Conv", "b w2", "c", pads=[2, 2, 2, 2], dilations=[2, 2]),
        node("Conv", "c w3", "d"),
        node("Add", "d b", "e"),
        node("Softmax", "e", "y", axis=1),
    ]
    constants = {
        "w1": randn(40, 3, 3, 3) / 5,
        "w2": randn(35, 40, 3, 3) / 19,
        "w3": randn(40, 35, 1, 1) / 6,
    }
    return make_model(nodes, {"x": ["n", 3, "h", "w"]}, constants=constants)


def self_attention():
    nodes = [node("MatMul", f"x w{part}", part) for part in "qkv"]
    nodes += [node("Attention", "q k v", "a", q_num_heads=3, kv_num_heads=3)]
    nodes += [node("MatMul", "a wy", "y")]
    constants = {f"w{part}": randn(50, 72) / 7 for part in "qkv"} | {"wy": randn(72, 50) / 8}
    return make_model(nodes, {"x": ["batch", "length", 50]}, constants=constants, opset=23)


@needs_amx
@pytest.mark.parametrize(("make", "inputs"), [(residual_block, images), (self_attention, texts)])
def test_tensors_between_bfloat16_steps_have_16_bits(make, inputs):
    steps = inspect(make(), precision="bf16")["steps"]
    narrow = [step for step in steps if "BFloat16" in step["op"]]
    assert [step["outputs"][0]["dtype"] for step in narrow] == ["bfloat16", "bfloat16", "float32"]
    assert not set(narrow[0]["source_nodes"]) & set(narrow[-1]["source_nodes"])
    assert "Cast" not in operators(make(), precision="bf16")
    check(make(), inputs(), precision="bf16", threads=3)


def test_a_layer_that_mostly_reads_padding_keeps_its_float_kernel():
    conv = node("Conv", "x w", "y", dilations=[9, 9], pads=[9, 9, 9, 9])
    model = make_model(conv, {"x": [1, 32, 8, 8]}, constants={"w": randn(32, 32, 3, 3)})
    assert operators(model, precision="bf16") == ["FusedConv"]
