"""Attention becomes one step, and the nodes that split and merge its heads vanish."""

import numpy as np
import pytest
from graph_builder import Graph
from onnx import TensorProto
from spellings import (
    LOWEST,
    eager_attention,
    linear,
    merge_heads,
    sdpa_attention,
    self_attention,
    split_heads,
)
from support import randn

HEADS, SIZE, WIDTH = 3, 4, 12
FLOAT, FLOAT16 = TensorProto.FLOAT, TensorProto.FLOAT16

CORES = pytest.mark.parametrize("core", [eager_attention, sdpa_attention], ids=["eager", "sdpa"])


def swap_last(g, x):
    return g.Transpose(x, perm=[0, 1, 3, 2])


def separate_heads(g, length=4, key_batch=2, key_heads=HEADS, value_size=SIZE):
    """The queries, the transposed keys and the values, as inputs."""
    return (
        g.input(2, HEADS, length, SIZE),
        g.input(key_batch, key_heads, SIZE, length),
        g.input(key_batch, key_heads, length, value_size),
    )


def with_a_closed_row(closed):
    """Makes masks that close about half the keys, and all of them for the first query."""

    def make(*dims):
        mask = np.where(randn(*dims) > 0, np.float32(closed), np.float32(0))
        mask[..., 0] = 0
        mask[..., 0, :] = closed
        return mask

    return make


@CORES
@pytest.mark.parametrize("dims", [("batch", "seq"), (2, 3), (1, 5), (1, 1), (3, 4)])
def test_self_attention_is_one_product_and_one_attention(core, dims):
    g = Graph()
    y = self_attention(g, g.input(*dims, WIDTH), HEADS, SIZE, core)
    g.check(y, plan=["FusedLinear", "FusedAttention"])


@pytest.mark.parametrize(
    "shape",
    [("batch", 1, 1, "seq"), ("batch", HEADS, "seq", "seq"), ("seq", "seq"), (HEADS, 1, "seq"), ()],
)
def test_mask_broadcasts(shape):
    g = Graph()
    y = self_attention(g, g.input("batch", "seq", WIDTH), HEADS, SIZE, mask=g.input(*shape))
    g.check(y, has=["FusedAttention"], lacks=["Softmax", "Transpose"])


@CORES
@pytest.mark.parametrize("closed", [-np.inf, LOWEST])
def test_closed_row_keeps_its_meaning(core, closed):
    """Under -inf it is NaN, or zero with the guard. Under a finite mask it is the values' mean."""
    g = Graph()
    mask = g.input("batch", 1, "seq", "seq", make=with_a_closed_row(closed))
    y = self_attention(g, g.input("batch", "seq", WIDTH), HEADS, SIZE, core, mask)
    g.check(y, plan=["FusedLinear", "FusedAttention"])


def test_expanded_mask_is_read_before_its_expansion():
    g = Graph()
    x = g.input("batch", "seq", WIDTH)
    is_open = g.input("batch", 1, 1, "seq", dtype=bool, make=lambda *dims: randn(*dims) > 0)
    expanded = g.Expand(is_open, g.Concat(g.Shape(x, start=1, end=2), [1], axis=0))
    y = self_attention(g, x, HEADS, SIZE, sdpa_attention, g.Where(expanded, 0.0, -np.inf))
    g.check(y, plan=["Where", "FusedLinear", "FusedAttention"])


@pytest.mark.parametrize("first_open_query", [0, 1])
def test_padding_mask_is_not_widened_by_a_condition_that_always_holds(first_open_query):
    g = Graph()
    x = g.input("batch", "seq", WIDTH)
    is_token = g.input("batch", 1, 1, "seq", dtype=bool, make=lambda *dims: randn(*dims) > -1)
    positions = g.Unsqueeze(g.Range(0, g.Gather(g.Shape(x), 1), 1), [1])
    is_open = g.And(g.And(np.array(True), g.GreaterOrEqual(positions, first_open_query)), is_token)
    y = self_attention(g, x, HEADS, SIZE, sdpa_attention, g.Where(is_open, 0.0, LOWEST))
    assert ("And" in g.check(y, has=["FusedAttention"])) == (first_open_query > 0)


def test_mask_that_closes_nothing_goes():
    g = Graph()
    x = g.input("batch", 5, WIDTH)
    is_open = g.Expand(np.ones((1, 1, 5, 1), bool), g.Concat(g.Shape(x, end=1), [1, 5, 5], axis=0))
    y = self_attention(g, x, HEADS, SIZE, sdpa_attention, g.Where(is_open, 0.0, LOWEST))
    g.check(y, plan=["FusedLinear", "FusedAttention"])


def test_cross_attention_merges_only_keys_and_values():
    g = Graph()
    x, memory = g.input("batch", "seq", WIDTH), g.input("batch", "keys", 5)
    query = split_heads(g, linear(g, x, WIDTH, WIDTH), SIZE)
    key = split_heads(g, linear(g, memory, 5, WIDTH, bias=False), SIZE)
    value = split_heads(g, linear(g, memory, 5, WIDTH), SIZE)
    y = merge_heads(g, eager_attention(g, query, swap_last(g, key), value))
    g.check(y, plan=["FusedLinear", "FusedLinear", "FusedAttention"])


def test_projection_that_is_an_output_too_is_not_merged():
    g = Graph()
    x = g.input("batch", "seq", WIDTH)
    projections = [linear(g, x, WIDTH, WIDTH) for _ in range(3)]
    query, key, value = (split_heads(g, projection, SIZE) for projection in projections)
    y = merge_heads(g, eager_attention(g, query, swap_last(g, key), value))
    g.check(y, projections[2], plan=["FusedLinear", "FusedLinear", "FusedAttention"])


def unpack_by_split(g, packed):
    parts = g.Split(packed, axis=-1, num_outputs=3, outputs=3)
    return [split_heads(g, part, SIZE) for part in parts]


def unpack_by_slice(g, packed):
    parts = [g.Slice(packed, [start], [start + WIDTH], [2]) for start in (-3 * WIDTH, 2 * WIDTH, 7)]
    return [split_heads(g, part, SIZE) for part in parts]


def unpack_by_gather(g, packed):
    stacked = g.Transpose(g.Reshape(packed, [0, 0, 3, HEADS, SIZE]), perm=[2, 0, 3, 1, 4])
    return [g.Gather(stacked, index) for index in (1, -1, 0)]


def unpack_interleaved(g, packed):
    return g.Split(split_heads(g, packed, 3 * SIZE), axis=-1, num_outputs=3, outputs=3)


@pytest.mark.parametrize(
    "unpack", [unpack_by_split, unpack_by_slice, unpack_by_gather, unpack_interleaved]
)
def test_packed_operands_are_read_in_place_unless_interleaved(unpack):
    g = Graph()
    query, key, value = unpack(g, g.input("batch", "seq", 3 * WIDTH))
    y = merge_heads(g, eager_attention(g, query, swap_last(g, key), value))
    planned = g.check(y, has=["FusedAttention"])
    assert (planned == ["FusedAttention"]) == (unpack is not unpack_interleaved)


@pytest.mark.parametrize("perm", [[0, 1, 2, 3], [0, 3, 2, 1], [1, 2, 0, 3], [0, 2, 3, 1]])
def test_heads_in_another_order_are_not_mistaken_for_the_usual(perm):
    g = Graph()

    def shuffle(x):
        return g.Transpose(g.Reshape(x, [3, 3, 3, 3]), perm=perm)

    y = eager_attention(g, *(shuffle(g.input(3, 3, 9)) for _ in range(3)))
    g.check(g.Reshape(shuffle(y), [3, 3, 9]), has=["FusedAttention"])


def test_scaled_values_keep_their_scale():
    g = Graph()
    query, key, value = separate_heads(g)
    g.check(eager_attention(g, query, key, g.Mul(value, 3.0)), has=["FusedAttention", "Mul"])


def stack_heads(g, x):
    shape = g.Concat([-1], g.Shape(x, start=1, end=2), [SIZE], axis=0)
    return g.Reshape(split_heads(g, x, SIZE), shape)


def stacked_attention(g, x, mask_shape=None, change_keys=lambda keys: keys, perm=(0, 2, 1, 3)):
    query, key, value = (stack_heads(g, linear(g, x, WIDTH, WIDTH)) for _ in range(3))
    mask = mask_shape and g.input(*mask_shape)
    y = eager_attention(g, query, g.Transpose(change_keys(key), perm=[0, 2, 1]), value, mask)
    heads = g.Reshape(y, g.Concat([-1, HEADS], g.Shape(y, start=1), axis=0))
    return g.Reshape(g.Transpose(heads, perm=perm), g.Shape(x))


@pytest.mark.parametrize("dims", [("batch", "seq"), (2, 3), (1, 5), (5, 1), (1, 1)])
def test_heads_that_are_stacked_in_the_batch_are_read_in_place(dims):
    g = Graph()
    g.check(stacked_attention(g, g.input(*dims, WIDTH)), plan=["FusedLinear", "FusedAttention"])


@pytest.mark.parametrize("shape", [(2 * HEADS, 5, 5), (2 * HEADS, 1, 5), (1, 5, 5), (5, 1)])
def test_stacked_heads_keep_their_masks(shape):
    g = Graph()
    y = stacked_attention(g, g.input(2, 5, WIDTH), shape)
    g.check(y, has=["FusedAttention"], lacks=["Transpose"])


def test_stacked_keys_that_are_computed_apart_are_gathered():
    g = Graph()
    y = stacked_attention(g, g.input(2, 5, WIDTH), change_keys=lambda keys: g.Softmax(keys, axis=0))
    g.check(y, has=["FusedAttention"])


@pytest.mark.parametrize("perm", [(0, 1, 2, 3), (1, 2, 0, 3), (2, 0, 1, 3), (0, 2, 3, 1)])
def test_stacked_heads_that_are_merged_in_another_order(perm):
    g = Graph()
    g.check(stacked_attention(g, g.input(3, 3, WIDTH), perm=perm), has=["FusedAttention"])


def test_single_head_of_rank_3():
    g = Graph()
    query, key = g.input("batch", "seq", SIZE), g.input("batch", "keys", SIZE)
    mask = g.input("batch", "seq", "keys")
    y = eager_attention(g, query, g.Transpose(key, perm=[0, 2, 1]), key, mask)
    g.check(y, has=["FusedAttention"], lacks=["Transpose"])


@pytest.mark.parametrize("sizes", [{"key_batch": 1}, {"key_heads": 1}, {"value_size": 5}])
def test_operands_of_different_sizes_stay_spelled_out(sizes):
    g = Graph()
    g.check(eager_attention(g, *separate_heads(g, **sizes)), has=["Softmax"])


def test_mask_that_widens_the_scores_stays_spelled_out():
    g = Graph()
    query, key, value = g.input(1, 2, 4, 4), g.input(1, 2, 4, 4), g.input(1, 2, 4, 4)
    g.check(eager_attention(g, query, key, value, g.input(3, 1, 1, 4)), has=["Softmax"])


def test_guard_with_another_number_stays_spelled_out():
    g = Graph()
    mask = g.input(4, 4, make=with_a_closed_row(-np.inf))
    g.check(sdpa_attention(g, *separate_heads(g), mask, nan_becomes=1.0), has=["Softmax"])


def test_softmax_over_another_axis_stays():
    g = Graph()
    query, key, value = separate_heads(g)
    g.check(g.MatMul(g.Softmax(g.MatMul(query, key), axis=2), value), has=["Softmax"])


def test_weights_on_the_right_stay():
    g = Graph()
    query, key, value = separate_heads(g)
    g.check(g.MatMul(value, g.Softmax(g.MatMul(query, key))), has=["Softmax"])


def test_negative_scale_stays():
    g = Graph()
    query, key, value = separate_heads(g)
    g.check(g.MatMul(g.Softmax(g.Mul(g.MatMul(query, key), -2.0)), value), has=["Softmax"])


@pytest.mark.parametrize("step", ["scores", "weights"])
def test_step_that_is_an_output_too_stays(step):
    g = Graph()
    query, key, value = separate_heads(g)
    scores = g.MatMul(query, key)
    weights = g.Softmax(scores)
    g.check(g.MatMul(weights, value), scores if step == "scores" else weights, has=["Softmax"])


@pytest.mark.parametrize("rank", [3, 4])
@pytest.mark.parametrize("masked", [False, True])
def test_standard_attention_is_fused(rank, masked):
    g = Graph(opset=23)
    operands = [g.input("batch", "seq", WIDTH) for _ in range(3)]
    mask = masked and g.input("seq", "seq", dtype=bool, make=lambda *dims: randn(*dims) > 0.5)
    if rank == 3:
        y = g.Attention(*operands, mask or None, q_num_heads=HEADS, kv_num_heads=HEADS)
    else:
        heads = [split_heads(g, operand, SIZE) for operand in operands]
        y = merge_heads(g, g.Attention(*heads, mask or None, scale=0.7))
    g.check(y, has=["FusedAttention"], lacks=["Transpose"])


def widened_softmax(g, scores, values, is_open):
    """As Transformers' eager attention is exported in float16."""
    mask = g.Where(is_open, np.array(0, np.float16), np.array(-65504, np.float16))
    weights = g.Softmax(g.Cast(g.Add(scores, mask), to=FLOAT), axis=-1)
    return g.MatMul(g.Cast(weights, to=FLOAT16), values)


def widened_from_the_mask_on(g, scores, values, is_open, closed=-np.inf):
    weights = g.Softmax(g.Add(g.Cast(scores, to=FLOAT), g.Where(is_open, 0.0, closed)), axis=-1)
    return g.Cast(g.MatMul(weights, g.Cast(values, to=FLOAT)), to=FLOAT16)


def closed_by_the_lowest_float32(*arguments):
    """That swallows the scores of a closed row, which no float16 does."""
    return widened_from_the_mask_on(*arguments, closed=LOWEST)


@pytest.mark.parametrize(
    "rest", [widened_softmax, widened_from_the_mask_on, closed_by_the_lowest_float32]
)
def test_casts_to_float32_inside_a_16_bit_attention(rest):
    g = Graph()
    query, keys, values = (g.Cast(x, to=FLOAT16) for x in separate_heads(g))
    is_open = g.input(1, 1, 4, 4, dtype=bool, make=lambda *dims: np.tri(4, dtype=bool)[None, None])
    steps = g.check(rest(g, g.MatMul(query, keys), values, is_open))
    assert ("FusedAttention" in steps) == (rest is not closed_by_the_lowest_float32)
