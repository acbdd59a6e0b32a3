"""Small models of com.microsoft's operators, made as their tests make them."""

import numpy as np
import test_attention_layers as encoders
import test_packed_weights as packed
import test_quantized_layers as quantized
from contrib import contrib_model, pack_codes, random_codes
from support import ints, randn


def packed_weights():
    for bits, zero_points in [(2, "packed"), (4, None), (8, "floats")]:
        inputs, fields, _ = packed.n_bits((3,), 40, 5, bits, 16, zero_points)
        yield "MatMulNBits", inputs, fields | {"accuracy_level": 4}
        yield "MatMulNBits", inputs | {"blocks": np.arange(40, dtype=np.int32) % 3}, fields
    yield "MatMulBnb4", *packed.bnb4(randn(2, 32), 3, 1)

    table = {"table": pack_codes(random_codes(4, 5, 32), 4), "indices": ints([1, 4])}
    fields = {"fed": "indices", "bits": 4, "block_size": 16, "gather_axis": 0, "quantize_axis": 1}
    yield "GatherBlockQuantized", table | {"scales": randn(5, 2)}, fields


def experts():
    routed = {"x": randn(3, 16), "router": randn(3, 4)}
    fields = {"k": 2, "activation_type": "swiglu", "swiglu_fusion": 1}
    yield "MoE", routed | {"up": randn(4, 8, 16), "bias": None, "down": randn(4, 16, 4)}, fields

    for name, columns in {"up": 32, "down": 16}.items():
        codes = pack_codes(random_codes(4, 4, columns, 16), 4)
        routed |= {name: codes, f"{name}_scales": randn(4, columns, 1), f"{name}_bias": None}
    yield "QMoE", routed, fields | {"block_size": 16, "expert_weight_bits": 4}


def attention():
    tables = {"cos": randn(9, 2), "sin": randn(9, 2)}
    past = {"past_k": randn(2, 1, 6, 4), "past_v": randn(2, 1, 6, 4)}
    lengths = {"last": np.int32([4, 5]), "longest": np.int32(6)}
    fields = {"outputs": "y keys values", "num_heads": 2, "kv_num_heads": 1, "do_rotary": 1}
    for length, more in [(1, {"softcap": 2.0}), (5, {"local_window_size": 3})]:
        inputs = {"q": randn(2, length, 16), "k": None, "v": None} | past | lengths | tables
        yield "GroupQueryAttention", inputs, fields | more

    yield "RotaryEmbedding", {"x": randn(2, 3, 8), "positions": ints([2])} | tables, {}
    heads = {"num_heads": encoders.HEADS}
    yield "Attention", encoders.self_attention(mask=encoders.padding("ends", 5)), heads
    yield "MultiHeadAttention", encoders.multi_head(7, mask=encoders.padding("keys", 7)), heads


def layers():
    image, result = (
        quantized.operand("x", np.uint8, 1, 4, 5, 3),
        quantized.setting("y", np.uint8, 1),
    )
    yield "QLinearAveragePool", image | result, {"kernel_shape": [2, 2], "channels_last": 1}
    yield "QLinearConcat", result | image, {"axis": 1}
    yield "FusedMatMul", {"a": randn(3, 2, 4), "b": randn(2, 5, 4)}, {"transBatchA": 1, "transB": 1}

    norm = {"x": randn(1, 2, 3, 4), "gamma": randn(4), "beta": randn(4), "skip": randn(1, 4)}
    yield "SkipGroupNorm", norm, {"groups": 2, "activation": 1}


def models():
    for op, inputs, fields in (*packed_weights(), *experts(), *attention(), *layers()):
        yield contrib_model(op, inputs, **fields)[0]
