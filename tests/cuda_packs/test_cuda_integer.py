"""The cuda_integer pack, on models as onnxruntime.quantization writes them."""

import numpy as np
import pytest
from onnxruntime.quantization import QuantFormat, QuantType
from support import (
    PACK_DIR,
    check,
    cli,
    expected_outputs,
    make_model,
    needs_gpu,
    node,
    operators,
    randn,
    verify,
    write_case,
)
from support.quantization import assert_rounds_alike, quantize

pytestmark = needs_gpu
ON_GPU = {"device": "cuda", "cpu_fallback": "error"}


def network(groups=1):
    nodes = [
        node("Conv", "x w1 b1", "a", strides=[2, 2], pads=[2, 2, 2, 2]),
        node("Relu", "a", "b"),
        node("MaxPool", "b", "c", kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
        node("Conv", "c w2", "d", pads=[1, 1, 1, 1], group=groups),
        node("Conv", "d w3 b3", "e", pads=[1, 0, 1, 0]),
        node("Add", "e c", "f"),
        node("Relu", "f", "g"),
        node("Conv", "g w4", "y", pads=[1, 1, 0, 0]),
    ]
    constants = {
        "w1": randn(48, 3, 5, 5) / 8,
        "b1": randn(48),
        "w2": randn(24, 48 // groups, 3, 3) / 20,
        "w3": randn(48, 24, 3, 1) / 8,
        "b3": randn(48),
        "w4": randn(150, 48, 2, 3),
    }
    return make_model(nodes, {"x": ["n", 3, "h", "w"]}, constants=constants)


def images():
    return [{"x": randn(n, 3, h, w)} for n, h, w in [(2, 20, 23), (1, 9, 11), (30, 60, 41)]]


@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_static_network_stays_in_bytes(activations, per_channel, tmp_path):
    model, sets = network(), images()
    quantized = quantize(
        model, tmp_path, sets, activation_type=activations, per_channel=per_channel
    )

    layers = ["QuantizedConv", "MaxPool", "QuantizedConv", "QuantizedConv", "QuantizedConv"]
    assert operators(quantized, **ON_GPU) == ["QuantizeLinear", *layers, "DequantizeLinear"]
    assert_rounds_alike(model, quantized, sets, **ON_GPU)


@pytest.mark.parametrize("dtype", [np.int16, np.uint16])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_conversions_of_16_bits(dtype, channels):
    nodes = [
        node("QuantizeLinear", "x scale zero", "stored"),
        node("DequantizeLinear", "stored scale zero", "y"),
    ]
    constants = {
        "scale": (5e-5 * (1 + np.abs(randn(*channels)))).astype(np.float32),
        "zero": (np.iinfo(dtype).min + 30000 + 500 * randn(*channels)).astype(dtype),
    }
    model = make_model(nodes, {"x": [2, 3, "n"]}, "stored y", constants=constants)
    check(model, [{"x": 2 * randn(2, 3, n)} for n in (7, 400)], peer="ort", **ON_GPU)


def test_qlinear_layers_among_floats(tmp_path):
    model, sets = network(), images()
    options = {"quant_format": QuantFormat.QOperator, "op_types_to_quantize": ["Conv"]}
    quantized = quantize(model, tmp_path, sets, activation_type=QuantType.QUInt8, **options)
    assert operators(quantized, **ON_GPU).count("QuantizedConv") == 4
    assert_rounds_alike(model, quantized, sets, **ON_GPU)


@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
def test_depthwise_layers_and_narrow_groups_stay_in_bytes(activations, tmp_path):
    nodes = [
        node("Conv", "x w1 b1", "a", pads=[1, 1, 1, 1]),
        node("Conv", "a w2 b2", "b", pads=[1, 1, 1, 1], group=48),
        node("Add", "a b", "c"),
        node("Conv", "c w3", "d", pads=[1, 0, 2, 1], strides=[2, 1], group=6),
        node("Relu", "d", "e"),
        node("Conv", "e w4", "f", pads=[2, 2, 2, 2], dilations=[1, 2], group=24),
        node("Conv", "f w5 b5", "y", group=2),
    ]
    shapes = {"w1": (48, 3, 3, 3), "w2": (48, 1, 3, 3), "w3": (24, 8, 3, 3), "w4": (24, 1, 5, 3)}
    shapes |= {"w5": (32, 12, 1, 1), "b1": (48,), "b2": (48,), "b5": (32,)}
    constants = {name: randn(*shape) / 4 for name, shape in shapes.items()}
    model, sets = make_model(nodes, {"x": ["n", 3, "h", "w"]}, constants=constants), images()
    quantized = quantize(model, tmp_path, sets, activation_type=activations, per_channel=True)

    assert operators(quantized, **ON_GPU).count("QuantizedConv") == 5
    assert_rounds_alike(model, quantized, sets, **ON_GPU)


def test_groups_of_six_filters_run_in_floats(tmp_path):
    model, sets = network(groups=4), images()
    quantized = quantize(model, tmp_path, sets)
    assert operators(quantized, **ON_GPU).count("FusedConv") == 1
    assert_rounds_alike(model, quantized, sets, **ON_GPU)


def test_a_dynamic_feed_forward_block(tmp_path):
    nodes = [
        node("MatMul", "x w1", "a"),
        node("Add", "a b1", "b"),
        node("Gelu", "b", "c"),
        node("MatMul", "c w2", "d"),
        node("Add", "d x", "y"),
    ]
    constants = {"w1": randn(64, 301) / 8, "b1": randn(301), "w2": randn(301, 64) / 17}
    model = make_model(nodes, {"x": ["batch", "length", 64]}, constants=constants)
    quantized = quantize(model, tmp_path)
    assert operators(quantized, **ON_GPU).count("QuantizedLinear") == 2
    assert_rounds_alike(model, quantized, [{"x": randn(3, 101, 64)}], **ON_GPU)


def exact_convolution(random):
    """With scales of 1, the answer is exact in integers and in floats."""
    channels, filters = random.choice([1, 3, 16, 40, 64, 208]), random.choice([1, 16, 70, 192])
    kernel, strides, dilations = random.integers(1, [[4, 4], [3, 3], [3, 3]]).tolist()
    dtype = random.choice([np.int8, np.uint8])
    limits = np.iinfo(dtype)
    nodes = [
        node("DequantizeLinear", "x one zero_point", "real_x"),
        node("DequantizeLinear", "w one", "real_w"),
        node("Conv", "real_x real_w", "y", strides=strides, dilations=dilations, pads=[1, 2, 0, 1]),
    ]
    constants = {
        "one": np.float32(1),
        "zero_point": random.integers(limits.min, limits.max, dtype=dtype),
        "w": random.integers(-128, 128, (filters, channels, *kernel), np.int8),
    }
    shape = (random.integers(1, 9), channels, *random.integers(5, 40, 2))
    feeds = {"x": random.integers(limits.min, limits.max, shape, dtype, endpoint=True)}
    return make_model(nodes, feeds, constants=constants), feeds


def test_every_tiling_on_awkward_sizes(tmp_path):
    random = np.random.default_rng(0)
    folders = []
    for index in range(24):
        model, feeds = exact_convolution(random)
        expected = expected_outputs(model, [feeds])
        folders.append(write_case(tmp_path / str(index), model, [(feeds, expected[0])]))

    verify(*folders, "--tolerance", 1e-7, **ON_GPU)
    cases = [word for folder in folders[:6] for word in ("--case", folder)]
    cli("check", PACK_DIR / "cuda_integer.so", "--allow-untried", *cases)
