"""MoE and QMoE."""

import numpy as np
import pytest
from contrib import check_contrib, contrib_model, pack_codes, random_codes, refusal_of
from support import expected_outputs, randn

EXPERTS, WIDTH, UNITS = 5, 64, 96
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
LIMITED_SWIGLU = SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 1.5}


def routed(tokens):
    """The logits are far apart, so that rounding changes no choice."""
    logits = np.argsort(randn(np.prod(tokens), EXPERTS)).astype(np.float32) / 2
    return {"x": randn(*tokens, WIDTH), "router": logits}


def layer_sizes(fields):
    return {"up": (UNITS * (2 if "swiglu_fusion" in fields else 1), WIDTH), "down": (WIDTH, UNITS)}


def float_experts(tokens, fields):
    inputs = routed(tokens)
    for name, (columns, depth) in layer_sizes(fields).items():
        inputs[name] = randn(EXPERTS, columns, depth) / 8
        inputs[f"{name}_bias"] = randn(EXPERTS, columns)
    return inputs


@pytest.mark.parametrize(
    ("tokens", "fields"),
    [
        ((1,), {"k": 1}),
        ((2, 9), {"k": 2, "activation_type": "gelu", "normalize_routing_weights": 1}),
        ((7,), {"k": 3, "activation_type": "silu"}),
        ((7,), {"k": 2, "activation_type": "identity"}),
        ((33,), {"k": 2, **SWIGLU}),
        ((3,), {"k": 2, **LIMITED_SWIGLU}),
    ],
)
def test_experts(kernel_settings, tokens, fields):
    check_contrib(kernel_settings, "MoE", float_experts(tokens, fields), fed="x router", **fields)


def test_a_third_layer_is_what_the_first_gates(settings):
    """ONNX Runtime has this form only for CUDA, so the peer runs the two layers interleaved."""
    fused = float_experts((4,), SWIGLU)
    model, feed = contrib_model("MoE", fused, fed="x router", k=2, **SWIGLU)
    (expected,) = expected_outputs(model, [feed], "ort")

    inputs = fused | {"up": fused["up"][:, 0::2], "up_bias": fused["up_bias"][:, 0::2]}
    inputs |= {"third": fused["up"][:, 1::2], "third_bias": fused["up_bias"][:, 1::2]}
    fields = {"k": 2, "activation_type": "silu"}
    check_contrib(settings, "MoE", inputs, fed="x router", expected=expected, **fields)


def packed_experts(tokens, bits, block_size, has_zero_points):
    inputs, zero_points = routed(tokens), {}
    for name, (columns, depth) in layer_sizes(SWIGLU).items():
        blocks = (EXPERTS, columns, depth // block_size) if block_size else (EXPERTS, columns)
        inputs[name] = pack_codes(random_codes(bits, EXPERTS, columns, depth), bits)
        inputs[f"{name}_scales"] = randn(*blocks) / 2**bits / 3
        inputs[f"{name}_bias"] = randn(EXPERTS, columns)
        zeros = pack_codes(random_codes(bits, *blocks), bits)
        zero_points[f"{name}_zeros"] = zeros if has_zero_points else None
    third = dict.fromkeys(["third", "third_scales", "third_bias"])
    return inputs | third | zero_points | {"third_zeros": None}


@pytest.mark.parametrize(
    ("bits", "block_size", "has_zero_points"),
    [(4, 0, False), (4, 0, True), (4, 32, False), (4, 16, True), (8, 0, False), (2, 32, True)],
)
@pytest.mark.parametrize("renormalizes", [0, 1])
def test_packed_experts(kernel_settings, bits, block_size, has_zero_points, renormalizes):
    inputs = packed_experts((2, 13), bits, block_size, has_zero_points)
    fields = {"k": 2, "expert_weight_bits": bits, "normalize_routing_weights": renormalizes}
    fields |= LIMITED_SWIGLU | ({"block_size": block_size} if block_size else {})
    check_contrib(kernel_settings, "QMoE", inputs, fed="x router", **fields)


@pytest.mark.parametrize("renormalizes", [0, 1])
def test_packed_experts_with_mixing_weights_of_their_own(settings, renormalizes):
    inputs = packed_experts((6,), 4, 0, False) | {"mixing": np.abs(randn(6, EXPERTS))}
    fields = {"k": 2, "normalize_routing_weights": renormalizes, **SWIGLU}
    check_contrib(settings, "QMoE", inputs, fed="x router mixing", **fields)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"k": 6}, "k is larger"),
        ({"use_sparse_mixer": 1}, "use_sparse_mixer"),
        ({"activation_type": "swiglu"}, "swiglu_fusion"),
    ],
)
def test_what_cannot_run_is_refused(fields, words):
    assert words in refusal_of("MoE", float_experts((2,), {}), **fields)
