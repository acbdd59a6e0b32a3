"""If, Loop and Scan, and values whose size or rank only a run can tell."""

import numpy as np
import pytest
from support import (
    PREFIX,
    TARGETS,
    check,
    inspect,
    ints,
    make_model,
    node,
    operators,
    randn,
    refusal,
)
from support.control_flow import body, branch, loop

TOY = {"device": "toy", "pack_dirs": [PREFIX / "examples/packs/toy_device"]}
TRUE, FALSE = np.array(True), np.array(False)


@pytest.fixture(params=[*TARGETS, pytest.param(TOY, id="toy")])
def anywhere(request):
    return request.param


def test_branches_read_outer_values_and_constants(anywhere):
    nodes = [
        node("Relu", "x", "r"),
        branch("c", "chosen", [node("Add", "r w", "t")], [node("Mul", "x x", "t")]),
        node("Add", "chosen r", "y"),
    ]
    model = make_model(nodes, {"x": ["n", 3], "c": TRUE}, constants={"w": randn(3)})
    sets = [{"x": randn(n, 3), "c": c} for n, c in [(2, TRUE), (2, FALSE), (5, TRUE)]]
    check(model, sets, **anywhere)


def test_any_byte_but_0_is_a_true_condition():
    choice = branch("c", "y", [node("Neg", "x", "t")], [node("Abs", "x", "t")])
    model = make_model(choice, {"x": [3], "c": TRUE})
    x = randn(3)
    check(model, {"x": x, "c": np.array(254, np.uint8).view(bool)}, expected={"y": -x})


def test_a_constant_condition_leaves_only_its_branch():
    inner = branch("no", "t", [node("Neg", "x", "u")], [node("Tanh", "x", "u")])
    outer = branch("yes", "y", [inner], [node("Reshape", "x impossible", "t")])
    constants = {"yes": TRUE, "no": FALSE, "impossible": ints([7])}
    model = make_model(outer, {"x": [2, 3]}, constants=constants)

    x = randn(2, 3)
    check(model, {"x": x}, expected={"y": np.tanh(x)})
    assert [step["kind"] for step in inspect(model)["steps"]] == ["operator"]


def test_branches_of_different_ranks(anywhere):
    nodes = [
        branch("c", "v", [node("Squeeze", "x axis", "t")], [node("Identity", "x", "t")]),
        node("Transpose", "v", "flipped"),
        node("Mul", "flipped w", "y"),
        node("Shape", "v", "shape"),
        node("Relu", "x", "early"),
    ]
    constants = {"axis": ints([0]), "w": randn()}
    model = make_model(nodes, {"x": ["n", 2, 3], "c": TRUE}, "y shape early", constants=constants)
    sets = [
        {"x": randn(n, 2, 3), "c": c} for n, c in [(1, TRUE), (4, FALSE), (1, FALSE), (1, TRUE)]
    ]
    check(model, sets, **anywhere)


def test_a_loop_carries_and_stacks(anywhere):
    nodes = [node("Mul", "a x", "scaled"), node("Add", "scaled b", "sum"), node("Relu", "a", "r")]
    model = make_model(
        loop("count _ x z", "p q stacked", nodes, "a b", "b sum r"),
        {"count": ints(0), "x": [2, 3], "z": [2, 3]},
    )

    def expect(count, x, z):
        a, b, stacked = x, z, np.zeros((count, 2, 3), np.float32)
        for turn in range(count):
            a, b, stacked[turn] = b, a * x + b, np.maximum(a, 0)
        return {"p": a, "q": b, "stacked": stacked}

    sets = [{"count": ints(count), "x": randn(2, 3), "z": randn(2, 3)} for count in (3, 1, 4)]
    check(model, sets, expected=[expect(**each) for each in sets], **anywhere)


def test_a_loop_of_no_turns_gives_its_inputs_back():
    model = make_model(
        loop("count _ x", "y stacked", [node("Neg", "a", "b"), node("Neg", "x", "s")], "a", "b s"),
        {"count": ints(0), "x": ["n", 3]},
    )
    x = randn(2, 3)
    expected = {"y": x, "stacked": np.zeros((0, 2, 3), np.float32)}
    check(model, {"count": ints(0), "x": x}, expected=expected)


def test_a_loop_grows_a_tensor_until_its_condition_fails(anywhere):
    nodes = [
        node("Concat", "a x", "longer", axis=0),
        node("Size", "longer", "size"),
        node("Less", "size limit", "more"),
    ]
    graph = body(nodes, "turn goes_on a", "more longer")
    model = make_model(
        node("Loop", "_ yes x", "y", body=graph),
        {"x": ["n"], "limit": ints(0)},
        constants={"yes": TRUE},
    )
    x = randn(3)
    check(model, {"x": x, "limit": ints(10)}, expected={"y": np.tile(x, 4)}, **anywhere)


def test_a_loop_that_changes_a_rank():
    nodes = [
        loop("count _ x", "v", [node("Unsqueeze", "a axis", "b")], "a", "b", axis=ints([0])),
        node("Relu", "v", "y"),
    ]
    model = make_model(nodes, {"count": ints(0), "x": [3]})
    x = randn(3)
    counts = [2, 0, 12, 1]
    expected = [{"y": np.maximum(x, 0).reshape([1] * count + [3])} for count in counts]
    check(model, [{"count": ints(count), "x": x} for count in counts], expected=expected)


def test_an_inner_loop_reads_names_of_both_graphs_around_it():
    inner_body = body(
        [node("Identity", "g", "h"), node("Mul", "a x", "m"), node("Add", "c m", "d")],
        "i g c",
        "h d",
    )
    inner = node("Loop", "turn _ a", "b", body=inner_body)
    model = make_model(loop("count _ x", "y", [inner], "a", "b"), {"count": ints(0), "x": [4]})

    x = y = randn(4)
    for turn in range(3):
        y = y + turn * y * x
    check(model, {"count": ints(3), "x": x}, expected={"y": y})


@pytest.mark.parametrize("backwards", [0, 1])
def test_scan_along_any_axis(anywhere, backwards):
    graph = body([node("Add", "state row", "sum"), node("Relu", "sum", "r")], "state row", "sum r")
    scan = node(
        "Scan",
        "start x",
        "total steps",
        body=graph,
        num_scan_inputs=1,
        scan_input_axes=[1],
        scan_input_directions=[backwards],
        scan_output_axes=[-1],
        scan_output_directions=[backwards],
    )
    model = make_model(scan, {"start": [2, 3], "x": [2, "n", 3]})

    start, x = randn(2, 3), randn(2, 5, 3)
    order = slice(None, None, -1 if backwards else 1)
    sums = start[:, None] + np.cumsum(x[:, order], axis=1)
    expected = {"total": sums[:, -1], "steps": np.maximum(sums[:, order], 0).transpose(0, 2, 1)}
    check(model, {"start": start, "x": x}, expected=expected, **anywhere)


def test_scan_of_opset_8_pads_short_sequences():
    graph = body([node("Add", "state row", "sum"), node("Neg", "sum", "r")], "state row", "sum r")
    scan = node("Scan", "lengths start x", "total steps", body=graph, num_scan_inputs=1)
    inputs = {"lengths": ints([3, 1]), "start": randn(2, 4), "x": randn(2, 3, 4)}

    sums = inputs["start"][:, None] + np.cumsum(inputs["x"], axis=1)
    steps = -sums
    steps[1, 1:] = 0
    expected = {"total": np.stack([sums[0, 2], sums[1, 0]]), "steps": steps}
    check(make_model(scan, inputs, opset=8, ir_version=4), inputs, expected=expected)


def test_a_shape_that_the_data_decides(anywhere):
    nodes = [
        node("Relu", "x", "r"),
        node("Reshape", "r shape", "v"),
        node("Shape", "v", "again"),
        node("Reshape", "x again", "u"),
        node("Add", "u v", "y"),
    ]
    model = make_model(nodes, {"x": ["n"], "shape": ints([0, 0])})
    shapes = [(12, [3, 4]), (12, [-1, 2]), (0, [0, 5]), (12, [3, 4])]
    check(model, [{"x": randn(n), "shape": ints(shape)} for n, shape in shapes], **anywhere)
    assert "Shape" not in operators(model)


@pytest.mark.parametrize(
    ("op", "shape", "words"),
    [("ReduceSum", (2, 3), "the plan expects []"), ("Squeeze", (1, 3), "is repeated")],
)
def test_axes_from_the_data_are_checked_though_the_result_is_a_scalar(op, shape, words):
    fields = {"keepdims": 0} if op == "ReduceSum" else {}
    model = make_model(node(op, "x axes", "y", **fields), {"x": ["n", "m"], "axes": ints([0, 0])})

    check(model, {"x": randn(1, 1), "axes": ints([1, 0])})
    assert words in refusal(model, {"x": randn(*shape), "axes": ints([0, 0])})


def test_steps_after_a_cut_follow_sizes_that_only_their_values_hold(anywhere):
    nodes = [
        node("Compress", "x keep", "kept", axis=0),
        node("Size", "other", "size"),
        node("Mul", "kept size", "y"),
    ]
    keep = np.array([True, False, True])
    model = make_model(nodes, {"x": ints([1, 2, 3]), "keep": keep, "other": ["n"]})
    sets = [{"x": ints([1, 2, 3]), "keep": keep, "other": randn(n)} for n in (2, 5, 2)]
    check(model, sets, **anywhere)


def test_an_input_without_a_shape():
    model = make_model([node("Transpose", "x", "t"), node("Relu", "t", "y")], {"x": []})
    model.graph.input[0].type.tensor_type.ClearField("shape")
    check(model, [{"x": randn(*shape)} for shape in [(2, 3), (), (2, 3, 4), (5, 1)]])


def test_a_missing_operator_in_a_body_is_listed_with_the_others():
    nodes = [
        node("First", "x", "r", domain="acme"),
        branch("c", "y", [node("Second", "r", "t", domain="acme")], [node("Neg", "x", "t")]),
    ]
    message = refusal(make_model(nodes, {"x": [2], "c": TRUE}))
    assert "acme::First" in message and "acme::Second" in message


@pytest.mark.parametrize(
    ("nodes", "complaint"),
    [
        (branch("c", "y", [node("Neg", "x", "t")], [node("Not", "c", "t")]), "one type"),
        (branch("x", "y", [node("Neg", "x", "t")], [node("Neg", "x", "t")]), "must be one bool"),
        (branch("c", "y", [node("Neg", "nowhere", "t")], [node("Neg", "x", "t")]), "'nowhere'"),
        (node("If", "c", "y"), "'then_branch' is required"),
        (loop("_ c x x", "y", [node("Neg", "a", "b")], "a", "b"), "body's inputs is 3"),
        (node("Scan", "x", "y", body=body([], "a", "a"), num_scan_inputs=2), "num_scan_inputs"),
        (
            loop("_ c x", "_ y", [node("Concat", "a a", "b", axis=0)], "a", "b b"),
            "float32[4] at first, and is float32[8] at turn 1",
        ),
    ],
)
def test_a_broken_body_is_refused(nodes, complaint):
    inputs = {"x": randn(2), "c": TRUE}
    assert complaint in refusal(make_model(nodes, inputs), inputs)
