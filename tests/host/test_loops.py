"""What a loop knows from turn to turn, and bodies that a run never reaches."""

import itertools

import numpy as np
import onnx
import pytest
from support import check, cli, inspect, ints, make_model, node, randn, refusal
from support.control_flow import body, branch, declaring, loop

TRUE, FALSE = np.array(True), np.array(False)
COUNTS = [3, 0, 1, 7]


@pytest.fixture(params=[True, False], ids=["optimised", "plain"])
def settings(request, target):
    return target | {"optimize": request.param}


def model_of(nodes, inputs, constants=None):
    """With a constant `yes`, since the reference takes a condition that is left out for false."""
    return make_model(nodes, inputs, constants={"yes": TRUE} | (constants or {}))


def output_shapes(model, **settings):
    return [output["shape"] for output in inspect(model, **settings)["outputs"]]


@pytest.mark.parametrize("counter", [[], [1]])
@pytest.mark.parametrize("condition", [[], [1]])
def test_the_counter_and_the_condition_have_their_declared_shapes(settings, counter, condition):
    steps = loop("count yes", "rows flags", [node("Gather", "x turn", "row")], "", "row goes_on")
    declaring(steps, turn=(np.int64, counter), goes_on=(bool, condition))
    model = model_of(steps, {"x": [4, 3]}, constants={"count": ints([4])})

    x = randn(4, 3)
    expected = {"rows": x.reshape(4, *counter, 3), "flags": np.ones([4, *condition], bool)}
    check(model, {"x": x}, expected=expected, **settings)


@pytest.mark.parametrize("shape", [[2, 3], ["n", 3]])
def test_no_turns_stack_to_the_shape_of_a_turn(settings, shape):
    nodes = [node("Tanh", "a", "b"), node("Transpose", "b", "s")]
    model = model_of(
        loop("count go x", "_ stacked", nodes, "a", "b s"),
        {"count": ints(0), "go": TRUE, "x": shape},
    )
    sets = [
        {"count": ints(count), "go": go, "x": randn(2, 3)}
        for count, go in [(0, TRUE), (-1, TRUE), (5, FALSE)]
    ]
    check(model, sets, expected=[{"stacked": np.zeros((0, 3, 2), np.float32)}] * 3, **settings)


@pytest.mark.parametrize(
    "nodes",
    [
        [node("Reshape", "x shape", "s")],
        [branch("c", "s", [node("Reshape", "x shape", "t")], [node("Neg", "x", "t")])],
    ],
    ids=["late sizes", "late rank"],
)
def test_no_turns_take_from_the_declaration_what_only_a_turn_could_tell(settings, nodes):
    steps = declaring(loop("count yes", "stacked", nodes, "", "s"), s=(np.float32, [2, 3]))
    inputs = {"count": ints(0), "x": randn(6), "shape": ints([2, 3]), "c": TRUE}
    expected = {"stacked": np.zeros((0, 2, 3), np.float32)}
    check(model_of(steps, inputs), inputs, expected=expected, **settings)


def test_a_scan_of_nothing(settings):
    graph = body([node("Add", "state row", "sum")], "state row", "sum sum")
    scan = node("Scan", "start x", "y steps", body=graph, num_scan_inputs=1, scan_output_axes=[1])
    inputs = {"start": randn(2, 3), "x": randn(0, 2, 3)}
    expected = {"y": inputs["start"], "steps": np.zeros((2, 0, 3), np.float32)}
    model = model_of(scan, {"start": ["n", 3], "x": ["t", "n", 3]})
    check(model, inputs, expected=expected, **settings)


@pytest.mark.parametrize(
    "next_shape", [node("Identity", "shape", "next"), node("Add", "shape one", "next")]
)
def test_a_loop_carries_a_shape(settings, next_shape):
    nodes = [
        node("Expand", "total shape", "block"),
        node("ReduceSum", "block", "sum", keepdims=0),
        next_shape,
    ]
    model = model_of(
        [
            node("Shape", "x", "start"),
            loop("count yes start z", "p q", nodes, "shape total", "next sum"),
        ],
        {"count": ints(0), "x": ["n", 3], "z": []},
        constants={"one": ints(1)},
    )
    sets = [{"count": ints(n), "x": randn(n + 1, 3), "z": randn()} for n in (2, 0, 1)]
    check(model, sets, **settings)


def test_a_carried_shape_may_grow_longer(settings):
    nodes = [
        node("Concat", "shape two", "longer", axis=0),
        node("Expand", "total longer", "block"),
        node("ReduceSum", "block", "sum", keepdims=0),
    ]
    model = model_of(
        loop("count yes two z", "p q", nodes, "shape total", "longer sum"),
        {"count": ints(0), "z": []},
        constants={"two": ints([2])},
    )
    check(model, [{"count": ints(count), "z": randn()} for count in (3, 0, 1)], **settings)


def test_a_shape_that_a_loop_has_lengthened_gives_a_rank(settings):
    nodes = [
        loop("count yes two", "shape", [node("Concat", "a two", "b", axis=0)], "a", "b"),
        node("Expand", "x shape", "wide"),
        node("Neg", "wide", "y"),
    ]
    model = model_of(nodes, {"count": ints(0), "x": ["n"]}, constants={"two": ints([2])})
    sets = [{"count": ints(count), "x": randn(n)} for count, n in [(2, 1), (0, 2), (2, 2)]]
    check(model, sets, **settings)


def test_a_shape_of_any_length_may_be_an_input(settings):
    nodes = [
        node("Reshape", "x shape", "v"),
        node("Reshape", "v shape", "u"),
        node("Neg", "u", "y"),
    ]
    model = model_of(nodes, {"x": ["n"], "shape": (np.int64, ["rank"])})
    shapes = [[6], [2, 3], [1, -1, 2], [2, 3]]
    check(model, [{"x": randn(6), "shape": ints(shape)} for shape in shapes], **settings)


def test_what_no_size_can_mend_is_still_refused_at_once():
    cast = node("Cast", "x", "y", to=onnx.TensorProto.COMPLEX64)
    assert "not supported" in refusal(model_of(cast, {"x": ["n"]}))


def test_sizes_that_do_not_change_stay_known():
    nodes = [node("Concat", "a x", "longer", axis=0), node("Tanh", "b", "same")]
    model = model_of(
        loop("five yes x x", "p q stacked", nodes, "a b", "longer same same"),
        {"x": ["n", 3]},
        constants={"five": ints(5)},
    )
    assert output_shapes(model) == [[None, 3], ["n", 3], [5, "n", 3]]

    x = randn(2, 3)
    turns = np.stack([*itertools.accumulate(range(5), lambda b, _: np.tanh(b), initial=x)][1:])
    check(model, {"x": x}, expected={"p": np.tile(x, (6, 1)), "q": turns[-1], "stacked": turns})


@pytest.mark.parametrize("length", [2, 3, 6])
def test_a_change_of_size_reaches_one_more_value_at_each_turn(settings, length):
    names = [f"a{index}" for index in range(length)]
    carried = " ".join(names)
    grow = [node("Concat", "a0 x", "longer", axis=0)]
    outputs = " ".join(name.upper() for name in names)
    steps = loop(
        "count yes" + " x" * length, outputs, grow, carried, " ".join(["longer", *names[:-1]])
    )
    model = model_of(steps, {"count": ints(0), "x": ["n", 2]})
    check(model, [{"count": ints(count), "x": randn(2, 2)} for count in COUNTS], **settings)


@pytest.mark.parametrize("returned", ["weights", "copy"])
def test_weights_that_are_carried_unchanged_are_constants(settings, returned):
    nodes = [node("Identity", "weights", "copy"), node("MatMul", "a weights", "b")]
    model = model_of(
        loop("count yes w x", "w_again y", nodes, "weights a", f"{returned} b"),
        {"count": ints(0), "x": ["n", 8]},
        constants={"w": randn(8, 8) / 3},
    )
    check(model, [{"count": ints(count), "x": randn(2, 8)} for count in (3, 0, 1)], **settings)

    (step,) = (s for s in inspect(model, **settings)["steps"] if s["op"] == "Loop")
    if returned == "weights" or settings["optimize"]:
        assert [port["name"] for port in step["inputs"]] == ["count", "yes", "x"]


def test_a_value_is_not_unchanged_just_because_the_first_turn_leaves_it(settings):
    nodes = [
        node("Shape", "b", "shape"),
        node("Expand", "a shape", "wide"),
        node("Concat", "b b", "twice", axis=0),
    ]
    model = model_of(
        loop("count yes x x", "p q", nodes, "a b", "wide twice"), {"count": ints(0), "x": [1, 3]}
    )
    check(model, [{"count": ints(count), "x": randn(1, 3)} for count in (2, 1, 0)], **settings)


def test_sizes_with_one_name_part_when_another_value_changes_its_rank():
    nodes = [
        node("Unsqueeze", "a axis", "higher"),
        node("Concat", "b x", "longer", axis=0),
        node("Neg", "c", "same"),
    ]
    steps = loop("count yes x x x", "p q r", nodes, "a b c", "higher longer same", axis=ints([0]))
    model = model_of(steps, {"count": ints(0), "x": ["n"]})
    check(model, [{"count": ints(count), "x": randn(2)} for count in COUNTS])


def test_deeply_nested_loops_that_each_change_a_size_are_planned_quickly():
    nodes = [node("Concat", "a0 x", "b0", axis=0)]
    for level in range(25):
        graph = body(nodes, f"turn{level} go{level} a{level}", f"go{level} b{level}")
        nodes = [node("Loop", f"count yes a{level + 1}", f"b{level + 1}", body=graph)]
    inputs = {"count": ints(1), "x": randn(2), "a25": randn(3)}
    expected = {"b25": np.concatenate([inputs["a25"], inputs["x"]])}
    check(model_of(nodes, inputs), inputs, expected=expected)


MISFITS = {
    "reshape": [node("Reshape", "x five", "bad")],
    "product": [node("MatMul", "x x", "bad")],
    "axis": [node("Softmax", "x", "bad", axis=4)],
    "folded index": [node("Gather", "five five", "i"), node("Gather", "x i", "bad")],
    "nested": [branch("c", "bad", *[[node("Reshape", "x five", "t")]] * 2)],
}


@pytest.mark.parametrize("misfit", MISFITS)
@pytest.mark.parametrize("taken", [True, False])
def test_a_branch_that_does_not_fit_fails_only_when_taken(settings, tmp_path, misfit, taken):
    branches = [[node("Neg", "x", "good")], MISFITS[misfit]]
    nodes = [branch("c", "v", *branches[:: 1 if taken else -1]), node("Relu", "v", "y")]
    model = model_of(nodes, {"x": [2, 3], "c": TRUE}, constants={"five": ints([5])})
    onnx.save(model, tmp_path / "model.onnx")
    cli("build", tmp_path / "model.onnx", "-o", tmp_path / "model.plan", **settings)

    x = randn(2, 3)
    for source in (model, tmp_path / "model.plan"):
        check(source, {"x": x, "c": np.array(taken)}, expected={"y": np.maximum(-x, 0)}, **settings)
        assert "node '" in refusal(source, {"x": x, "c": np.array(not taken)}, **settings)


def test_an_if_is_refused_if_neither_branch_fits():
    both = branch("c", "y", MISFITS["reshape"], MISFITS["product"])
    model = model_of(both, {"x": [2, 3], "c": TRUE}, constants={"five": ints([5])})
    assert "then_branch: node 'Reshape_0' (Reshape)" in refusal(model)


def test_a_body_that_does_not_fit_fails_only_if_the_loop_takes_a_turn(settings):
    steps = loop("count yes x", "y stacked", MISFITS["product"], "a", "bad bad")
    declaring(steps, bad=(np.float32, [2, 2]))
    model = model_of(steps, {"count": ints(0), "x": [2, 3]})

    x = randn(2, 3)
    expected = {"y": x, "stacked": np.zeros((0, 2, 2), np.float32)}
    check(model, {"count": ints(0), "x": x}, expected=expected, **settings)
    assert "(MatMul)" in refusal(model, {"count": ints(1), "x": x}, **settings)
    assert "(MatMul)" in refusal(model_of(steps, {"x": [2, 3]}, constants={"count": ints(1)}))
