import numpy as np
import pytest
from one_node import run_model
from support import assert_close, ints, make_model, node, randn

import mini_infer


def run_nodes(nodes, x, **constants):
    return run_model(make_model(nodes, {"x": x}, constants=constants), {"x": x})["y"]


@pytest.mark.parametrize("split", [ints(3), ints([2, 0, 5])], ids=str)
def test_parts_join_again(split):
    x = randn(2, 7, 3)
    nodes = [
        node("SplitToSequence", "x split", "parts", axis=1),
        node("ConcatFromSequence", "parts", "y", axis=-2),
    ]
    assert_close(run_nodes(nodes, x, split=split), x)


def test_insert_erase_and_stack():
    x = randn(3, 4)
    nodes = [
        node("SplitToSequence", "x", "rows", keepdims=0),
        node("SequenceAt", "rows minus_one", "last"),
        node("SequenceInsert", "rows last one", "more"),
        node("SequenceErase", "more", "fewer"),
        node("ConcatFromSequence", "fewer", "y", axis=1, new_axis=1),
    ]
    assert_close(run_nodes(nodes, x, one=ints(1), minus_one=ints(-1)), x[[0, 2, 1]].T)


def test_an_item_may_be_a_scalar():
    x = randn(3)
    nodes = [node("SplitToSequence", "x", "items", keepdims=0), node("SequenceAt", "items at", "y")]
    assert_close(run_nodes(nodes, x, at=ints(1)), np.asarray(x[1]))


def test_items_may_differ_in_rank():
    x, other = randn(2, 3), randn(4)
    nodes = [
        node("SequenceConstruct", "other x", "both"),
        node("SequenceAt", "both at", "item"),
        node("Neg", "item", "y"),
    ]
    assert_close(run_nodes(nodes, x, other=other, at=ints(1)), -x)


def test_an_optional_gives_its_value_back():
    x = randn(2, 3)
    assert_close(
        run_nodes([node("Optional", "x", "o"), node("OptionalGetElement", "o", "y")], x), x
    )


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (node("SequenceAt", "both at", "y"), "position 2 is outside a sequence of 2"),
        (node("ConcatFromSequence", "both", "y", axis=0), "item 1 does not fit"),
        (node("SequenceLength", "x", "y"), "must be a sequence"),
    ],
)
def test_misuse_is_refused(last, words):
    nodes = [node("SequenceConstruct", "x other", "both"), last]
    with pytest.raises(mini_infer.Error, match=words):
        run_nodes(nodes, randn(2, 3), other=randn(2, 4), at=ints(2))
