"""A decoder's layers on CUDA: what they become, and that they still give the same."""

import numpy as np
import pytest
from support import check, make_model, needs_gpu, node, operators, randn
from support.decoder_graphs import LAYERS, WIDTH, DecoderWriter, Form, feed_of, model_of

pytestmark = needs_gpu

# The batch, the past and the new tokens.
SIZES = [(1, 0, 5), (1, 3000, 1), (2, 7, 1), (16, 30, 1), (17, 30, 1), (1, 9, 70)]


class Plain(DecoderWriter):
    """Weights of the usual size, so that no softmax magnifies a rounding."""

    def weights(self, name, *shape):
        super().weights(name, *shape)
        self.constants[name] /= 2
        return name


class Biased(Plain):
    def linear(self, name, x, columns, depth=WIDTH):
        product = super().linear(name, x, columns, depth)
        return product if name[0] in "ku" else self.op("Add", product, randn(columns) / 4)


class Packed(Plain):
    bits = 4

    def linear(self, name, x, columns, depth=WIDTH):
        random = np.random.default_rng(list(name.encode()))
        codes = random.integers(256, size=(columns, depth // 32, 4 * self.bits), dtype=np.uint8)
        scales = randn(columns * depth // 32) / 2 ** (self.bits - 2) / np.float32(depth**0.5)
        sizes = {"K": depth, "N": columns, "bits": self.bits, "block_size": 32}
        return self.op("MatMulNBits", x, codes, scales, domain="com.microsoft", **sizes)


class PackedInBytes(Packed):
    bits = 8


class PackedAndBiased(Biased, Packed):
    pass


@pytest.mark.parametrize(
    ("writer", "grouped", "precision"),
    [
        (Plain, False, "fp32"),
        (Plain, False, "fp16"),
        (Plain, True, "fp32"),
        (Plain, True, "bf16"),
        (Biased, True, "fp16"),
        (Packed, True, "fp32"),
        (Packed, False, "bf16"),
        (PackedInBytes, True, "fp16"),
        (PackedAndBiased, True, "fp16"),
    ],
)
def test_a_layer_is_five_steps(writer, grouped, precision):
    model = model_of(writer(Form(grouped=grouped), 3001))
    settings = {"device": "cuda", "precision": precision, "cpu_fallback": "error"}
    check(model, [feed_of(model, *size) for size in SIZES], peer="ort", **settings)

    steps = operators(model, **settings)
    rest = steps[steps.index("CachedAttention") :]
    layers = [step for step in rest if step in {"CachedAttention", "DecoderLinear", "FusedLinear"}]
    assert len(layers) == 5 * LAYERS

    # The first layer's lengths and positions may be worked out once more for all the others.
    assert len(rest) - len(layers) <= (2 if grouped else 0)


def test_what_has_another_reader_or_another_input_is_not_joined():
    nodes = [
        node("RMSNormalization", "x scale", "normalised"),
        node("MatMul", "normalised a", "first"),
        node("MatMul", "normalised b", "second"),
        node("MatMul", "x b", "third"),
        node("MatMul", "normalised b", "fourth"),
        node("Mul", "first second", "product"),
        node("Mul", "third fourth", "mixed"),
    ]
    constants = {"scale": randn(40), "a": randn(40, 9), "b": randn(40, 9)}
    model = make_model(
        nodes, {"x": ["n", 40]}, "product mixed first", constants=constants, opset=23
    )
    check(model, [{"x": randn(rows, 40)} for rows in (0, 3, 20)], device="cuda", precision="fp16")


def test_what_is_too_large_for_16_bits_reaches_its_norm():
    nodes = [
        node("Exp", "x", "large"),
        node("RMSNormalization", "large scale", "normalised"),
        node("MatMul", "normalised w", "y"),
    ]
    constants = {"scale": randn(40), "w": randn(40, 9)}
    model = make_model(nodes, {"x": [3, 40]}, constants=constants, opset=23)
    check(model, {"x": 15 + randn(3, 40)}, device="cuda", precision="fp16")


@pytest.mark.parametrize("scale", [3e-7, 100])
def test_scales_that_are_far_from_1(scale):
    sizes = {"K": 64, "N": 24, "bits": 8, "block_size": 32}
    product = node("MatMulNBits", "x codes scales", "y", domain="com.microsoft", **sizes)
    constants = {
        "codes": (np.abs(randn(24, 2, 32)) * 1e4 % 256).astype(np.uint8),
        "scales": np.float32(scale * (1 + randn(48) / 4)),
    }
    model = make_model(product, {"x": [2, 64]}, constants=constants)
    feed = {"x": np.float32(randn(2, 64) * (1e-2 if scale > 1 else 1e3))}
    check(model, feed, peer="ort", device="cuda", precision="fp16")
