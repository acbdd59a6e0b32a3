"""Whatever a model does to its scores between their product and their softmax, attention fuses."""

import random

import numpy as np
import pytest
from graph_builder import Graph
from spellings import LOWEST, linear
from support import check, operators, randn

HEADS, SIZE = 3, 4
STEPS_OF_ATTENTION = ["Softmax", "MatMul"]


def operands(g, queries="seq", keys="keys"):
    """The queries, the transposed keys and the values."""
    return (
        g.input("batch", HEADS, queries, SIZE),
        g.input("batch", HEADS, SIZE, keys),
        g.input("batch", HEADS, keys, SIZE),
    )


def flags(g, *shape):
    """True for about a third of the keys, and for all of them in the last row."""

    def make(*dims):
        values = randn(*dims) > 0.4
        values.reshape(-1, dims[-1])[-1] = True
        return values

    return g.input(*shape, dtype=bool, make=make)


def attend(g, change, queries="seq", keys="keys"):
    query, key, value = operands(g, queries, keys)
    return g.MatMul(g.Softmax(change(g.Div(g.MatMul(query, key), 2.0)), axis=-1), value)


def padding(g, closed=LOWEST):
    return g.Where(flags(g, "batch", 1, 1, "keys"), closed, 0.0)


def bias(g):
    return g.input(HEADS, "seq", "keys")


def fill(g, scores, number):
    return g.Where(flags(g, "batch", 1, "seq", "keys"), number, scores)


def keep(g, scores, number):
    return g.Where(g.Not(flags(g, "seq", "keys")), scores, number)


FORMS = {
    "a bias and a mask": lambda g, s: g.Add(padding(g), g.Add(s, bias(g))),
    "a mask that is subtracted": lambda g, s: g.Sub(s, padding(g, 100.0)),
    "a scale after the bias": lambda g, s: g.Add(g.Mul(g.Add(bias(g), s), 0.3), padding(g)),
    "kept, then a mask": lambda g, s: g.Add(keep(g, s, LOWEST), padding(g)),
    "kept, then a mask as mild": lambda g, s: g.Add(keep(g, s, -30.0), padding(g, -30.0)),
    "a bias, then filled": lambda g, s: fill(g, g.Div(g.Add(s, bias(g)), 1.5), -1e4),
    "filled, then scaled": lambda g, s: g.Mul(fill(g, s, -3.0), 0.25),
    "filled twice": lambda g, s: fill(g, keep(g, s, -np.inf), -np.inf),
}


@pytest.mark.parametrize("form", FORMS)
def test_terms_in_any_order(form):
    g = Graph()
    y = attend(g, lambda scores: FORMS[form](g, scores))
    g.check(y, has=["FusedAttention"], lacks=STEPS_OF_ATTENTION)


def random_terms(seed):
    """An attention with up to five steps on its scores, each with a random broadcast."""
    g, choice = Graph(), random.Random(seed)
    number = choice.choice([-np.inf, -1e4, -3.0])

    def shape():
        sizes = [choice.choice([1, size]) for size in ("batch", HEADS, "seq", "keys")]
        return sizes[choice.randrange(4) :]

    def scale(scores):
        """Later steps hide with the number that the hidden scores then have."""
        nonlocal number
        number /= 2
        return g.Div(scores, 2.0)

    steps = [
        lambda s: g.Add(*choice.sample([s, g.input(*shape())], 2)),
        lambda s: g.Sub(s, g.input(*shape())),
        scale,
        lambda s: g.Where(flags(g, *shape()), number, s),
        lambda s: g.Where(flags(g, *shape()), s, number),
    ]

    def change(scores):
        for step in choice.choices(steps, k=choice.randint(2, 5)):
            scores = step(scores)
        return scores

    return g, attend(g, change)


@pytest.mark.parametrize("seed", range(30))
def test_random_terms(seed):
    g, y = random_terms(seed)
    g.check(y, has=["FusedAttention"])


@pytest.mark.parametrize("number", [-np.inf, LOWEST, -1e9, -2.0])
@pytest.mark.parametrize("hide", [fill, keep])
def test_a_row_that_is_all_hidden_keeps_its_meaning(hide, number):
    g = Graph()
    y = attend(g, lambda scores: hide(g, scores, number))
    g.check(y, has=["FusedAttention"], lacks=["Where", *STEPS_OF_ATTENTION])


@pytest.mark.parametrize("isa", ["avx512", "avx2", "baseline"])
@pytest.mark.parametrize("lengths", [(1, 1), (2, 300), (53, 17), (7, 64)])
def test_hiding_at_awkward_sizes(lengths, isa, monkeypatch):
    monkeypatch.setenv("MINI_INFER_CPU_ISA", isa)
    g = Graph()
    by_key, by_query = flags(g, HEADS, *lengths), flags(g, lengths[0], 1)
    ys = [attend(g, lambda s, at=at: g.Where(at, -5.0, s), *lengths) for at in (by_key, by_query)]
    g.check(*ys, lacks=STEPS_OF_ATTENTION)


def test_a_hidden_score_may_be_anything():
    g = Graph()
    query, key, value = operands(g, 5, 5)
    poisoned = g.Mul(key, np.array([1, np.nan, 1, np.inf, 1], np.float32))
    scores = g.Where(np.arange(5) % 2 == 1, -np.inf, g.MatMul(query, poisoned))
    g.check(g.MatMul(g.Softmax(scores, axis=-1), value), lacks=STEPS_OF_ATTENTION)


@pytest.mark.parametrize("number", [-np.inf, LOWEST, -2.0])
@pytest.mark.parametrize("same_keys", [True, False])
def test_weights_that_are_hidden_again(number, same_keys):
    g = Graph()
    query, key, value = operands(g)
    hidden = flags(g, "batch", 1, 1, "keys")
    weights = g.Softmax(g.Where(hidden, number, g.MatMul(query, key)), axis=-1)
    weights = g.Where(hidden if same_keys else flags(g, "keys"), 0.0, weights)
    assert ("FusedAttention" in g.check(g.MatMul(weights, value))) == same_keys


def test_filling_with_two_numbers_stays_spelled_out():
    g = Graph()
    g.check(attend(g, lambda scores: fill(g, fill(g, scores, -1.0), -2.0)), has=["Softmax"])


@pytest.mark.parametrize("how", ["Add", "Where"])
def test_a_mask_on_scores_of_another_shape(how):
    """As Swin has one for each window, and BART one for all heads."""
    g = Graph()

    def change(scores):
        windows = g.Reshape(g.Add(scores, randn(HEADS, 5, 7)), [-1, 1, HEADS, 5, 7])
        if how == "Add":
            windows = g.Add(windows, g.input("batch", 1, 1, 1, 7))
        else:
            windows = g.Where(flags(g, "batch", 1, 1, 1, 7), -100.0, windows)
        return g.Reshape(windows, [-1, HEADS, 5, 7])

    g.check(attend(g, change, 5, 7), has=["FusedAttention"], lacks=STEPS_OF_ATTENTION)


@pytest.mark.parametrize(("view", "fuses"), [([2, HEADS, 5, 7], True), ([2, HEADS, 7, 5], False)])
def test_a_softmax_in_another_shape_must_keep_the_rows(view, fuses):
    """DeBERTa's products have the heads in their batch, and its softmax does not."""
    g = Graph()
    query, key, value = g.input(6, 5, SIZE), g.input(6, SIZE, 7), g.input(6, 7, SIZE)
    scores = g.Reshape(g.Add(g.MatMul(query, key), g.input(6, 5, 7)), view)
    weights = g.Softmax(g.Where(flags(g, 2, 1, *view[2:]), LOWEST, scores), axis=-1)
    assert ("FusedAttention" in g.check(g.MatMul(g.Reshape(weights, [6, 5, 7]), value))) == fuses


@pytest.mark.parametrize("form", FORMS)
def test_the_forms_on_the_gpu(form, cuda_target):
    g = Graph()
    y = attend(g, lambda scores: FORMS[form](g, scores))
    with np.errstate(all="ignore"):
        check(g.model(y), g.feeds(), peer="reference", **cuda_target)


@pytest.mark.parametrize("hides_weights", [False, True])
@pytest.mark.parametrize("number", [-np.inf, LOWEST, -2.0])
def test_hiding_at_awkward_sizes_on_the_gpu(number, hides_weights, cuda_target):
    g, ys = Graph(), []
    for size, queries, keys in [
        (64, 70, 131),
        (24, 1, 64),
        (128, 65, 9),
        (5, 17, 33),
        (36, 67, 70),
    ]:
        hidden = flags(g, "batch", *((1, queries) if size != 24 else (HEADS, 1)), keys)
        scores = g.MatMul(
            g.input("batch", HEADS, queries, size), g.input("batch", HEADS, size, keys)
        )
        weights = g.Softmax(g.Where(hidden, number, g.Mul(scores, size**-0.5)), axis=-1)
        weights = g.Where(hidden, 0.0, weights) if hides_weights else weights
        ys.append(g.MatMul(weights, g.input("batch", HEADS, keys, size)))

    assert operators(g.model(*ys), **cuda_target).count("FusedAttention") == len(ys)
    with np.errstate(all="ignore"):
        check(g.model(*ys), g.feeds(), peer="reference", **cuda_target)


def test_attention_in_einsum():
    g = Graph()
    x = g.input("batch", "seq", HEADS * SIZE)
    query, key, value = (
        g.Reshape(linear(g, x, HEADS * SIZE, HEADS * SIZE), [0, 0, HEADS, SIZE]) for _ in range(3)
    )
    weights = g.Softmax(g.Mul(g.Einsum(query, key, equation="bihd,bjhd->bhij"), 0.5), axis=-1)
    heads = g.Einsum(weights, value, equation="bhij,bjhd->bihd")
    y = g.Relu(g.Einsum(randn(HEADS, SIZE, 6), heads, equation="hdo,bihd->bio"))
    g.check(y, plan=["FusedLinear", "FusedAttention", "FusedLinear"])


@pytest.mark.parametrize("key_heads", [HEADS, 1])
def test_the_parts_of_a_node_that_was_spelled_out_fuse(key_heads):
    g = Graph(opset=23)
    heads = [g.input("batch", count, "seq", SIZE) for count in (HEADS, key_heads, key_heads)]
    g.check(g.Attention(*heads, is_causal=1), has=["FusedAttention"], lacks=STEPS_OF_ATTENTION)
