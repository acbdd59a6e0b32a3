"""Loops over sequences. At this length, copying the sequence at each turn would take minutes."""

import numpy as np
import pytest
from support import SANITIZER, ints, make_model, node, run
from support.control_flow import loop

COUNT = 2_000 if SANITIZER else 50_000


@pytest.mark.parametrize("position", ["_", "zero", "middle"])
def test_a_loop_builds_a_sequence_and_another_reads_it(position):
    insert = [
        node("Div", "turn two", "middle"),
        node("SequenceInsert", f"items turn {position}", "more"),
    ]
    nodes = [
        node("SequenceEmpty", "", "empty", dtype=7),
        loop("count _ empty", "all", insert, "items", "more"),
        loop("count _", "y", [node("SequenceAt", "all turn", "item")], "", "item"),
    ]
    model = make_model(nodes, {"count": ints(0)}, constants={"zero": ints(0), "two": ints(2)})

    expected = []
    for turn in range(COUNT):
        expected.insert({"_": turn, "zero": 0, "middle": turn // 2}[position], turn)
    np.testing.assert_array_equal(run(model, {"count": ints(COUNT)})["y"], expected)


def test_a_loop_replaces_items_and_leaves_the_original_as_it_was():
    replace = [
        node("Mul", "turn prime", "far"),
        node("Mod", "far count", "place"),
        node("SequenceAt", "items place", "old"),
        node("Add", "old turn", "new"),
        node("SequenceErase", "items place", "fewer"),
        node("SequenceInsert", "fewer new place", "next"),
    ]
    nodes = [
        node("SplitToSequence", "x", "parts"),
        loop("count _ parts", "changed", replace, "items", "next"),
        node("ConcatFromSequence", "changed", "y", axis=0),
        node("ConcatFromSequence", "parts", "original", axis=0),
    ]
    x = np.arange(COUNT)
    model = make_model(
        nodes, {"x": x}, "y original", constants={"count": ints(COUNT), "prime": ints(7919)}
    )

    expected = x.copy()
    np.add.at(expected, x * 7919 % COUNT, x)
    results = run(model, {"x": x})
    np.testing.assert_array_equal(results["y"], expected)
    np.testing.assert_array_equal(results["original"], x)
