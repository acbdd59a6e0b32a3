"""Operators that are written in Python: their arguments, shape rules, state and failures."""

import numpy as np
import pytest
from python_packs import custom, session_of
from support import assert_close, make_model, node, randn

import mini_infer


def run(source, folder, model, feed, **settings):
    return session_of(source, folder, model, **settings).run(None, feed)


def failure(source, folder, model, feed=None):
    with pytest.raises(mini_infer.Error) as caught:
        run(source, folder, model, feed)
    return str(caught.value)


def test_three_lines_make_an_operator(tmp_path):
    source = """
        @operator("acme", "Op")
        def snake(x, *, alpha=1.0):
            return x + np.sin(alpha * x) ** 2 / alpha
    """
    for alpha, fields in [(1, {}), (0.5, {"alpha": 0.5}), (2, {"alpha": 2})]:
        session = session_of(source, tmp_path, custom({"x": ["n", 7]}, **fields))
        for x in (randn(3, 7), randn(0, 7), randn(129, 7)):
            assert_close(session.run(None, {"x": x})[0], x + np.sin(alpha * x) ** 2 / alpha)


def test_fields_arrive_as_the_function_asks_for_them(tmp_path):
    source = """
        @operator("acme", "Op", infer=lambda x: TensorType([], str))
        def show(x, *, a: int, b: bool, c: str, d: list[float], e=(1, 2), f: np.ndarray,
                 g: int | None = None, h: list[str] = []):
            return np.array(repr((a, b, c, d, e, f.tolist(), g, h)), object)
    """
    fields = {"a": -(2**40), "b": 1, "c": "é", "d": [0.5], "f": np.int32([[7]])}
    (shown,) = run(source, tmp_path, custom({"x": [1]}, **fields), {"x": [0]})
    assert shown.item() == repr((-(2**40), True, "é", [0.5], (1, 2), [[7]], None, []))

    del fields["a"]
    assert "'a'" in failure(source, tmp_path, custom({"x": [1]}, **fields))


def test_optional_and_any_number_of_inputs(tmp_path):
    source = """
        @operator("acme", "Op", infer=lambda x, *more: x)
        def total(x, scale=None, *more):
            return (x if scale is None else x * scale) + sum(more)
    """
    x = randn(5)
    for inputs, expected in [("x", x), ("x x", x * x), ("x _ x x", 3 * x)]:
        model = make_model(node("Op", inputs, "y", domain="acme"), {"x": x})
        assert_close(run(source, tmp_path, model, {"x": x})[0], expected)


@pytest.mark.parametrize("outputs", ["y at", "y"])
def test_several_outputs_of_a_size_that_the_data_decides(tmp_path, outputs):
    source = """
        @operator("acme", "Op", outputs=2, infer=lambda x: [[None], TensorType([None], np.int32)])
        def positives(x):
            return x[x > 0], np.flatnonzero(x > 0)
    """
    model = make_model(node("Op", "x", outputs, domain="acme"), {"x": ["n"]})
    session = session_of(source, tmp_path, model)
    for x in (randn(100), -np.ones(3, np.float32), randn(7)):
        expected = x[x > 0], np.flatnonzero(x > 0).astype(np.int32)
        for actual, wanted in zip(session.run(None, {"x": x}), expected, strict=False):
            np.testing.assert_array_equal(actual, wanted, strict=True)


def test_a_rule_computes_with_open_sizes(tmp_path):
    source = """
        def rule(x, *, size):
            mini_infer.require(x.shape[1] % size == 0, "the size must divide the row")
            return x.shape[0] * (x.shape[1] // size), size

        @operator("acme", "Op", infer=rule)
        def rows(x, *, size=3):
            return x.reshape(-1, size)
    """
    nodes = [node("Op", "x", "rows", domain="acme"), node("Shape", "rows", "shape")]
    session = session_of(source, tmp_path, make_model(nodes, {"x": ["a", "b"]}, "rows shape"))
    for x in (randn(2, 6), randn(5, 9)):
        rows, shape = session.run(None, {"x": x})
        assert_close(rows, x.reshape(-1, 3))
        assert tuple(shape) == rows.shape

    with pytest.raises(mini_infer.Error, match="the size must divide the row"):
        session.run(None, {"x": randn(3, 4)})


def test_a_rule_divides_as_python_does(tmp_path):
    source = """
        @operator("acme", "Op", infer=lambda x: [-(-x.shape[0] // 3), 7 % x.shape[0]])
        def zeros(x):
            return np.zeros([-(-len(x) // 3), 7 % len(x)], x.dtype)
    """
    model = make_model(node("Op", "x", "y", domain="acme"), {"x": ["n"]})
    session = session_of(source, tmp_path, model)
    shapes = [session.run(None, {"x": randn(n)})[0].shape for n in (3, 4, 9)]
    assert shapes == [(1, 1), (2, 3), (3, 7)]


def test_a_rule_broadcasts(tmp_path):
    source = """
        @operator("acme", "Op", infer=lambda a, b: mini_infer.broadcast_shapes(a.shape, b.shape))
        def hypot(a, b):
            return np.hypot(a, b)
    """
    session = session_of(source, tmp_path, custom({"a": ["n", 1], "b": [2, "m", 3]}))
    for n, m in [(4, 4), (1, 5), (5, 1)]:
        a, b = randn(n, 1), randn(2, m, 3)
        assert_close(session.run(None, {"a": a, "b": b})[0], np.hypot(a, b))
    with pytest.raises(mini_infer.Error, match="do not broadcast"):
        session.run(None, {"a": randn(2, 1), "b": randn(2, 3, 3)})


def test_a_rule_cannot_branch_on_an_open_size(tmp_path):
    source = """
        @operator("acme", "Op", infer=lambda x: [1] if x.shape[0] > 4 else x)
        def guess(x):
            return x
    """
    assert "only a run can tell" in failure(source, tmp_path, custom({"x": ["n"]}))
    assert_close(run(source, tmp_path, custom({"x": [1]}), {"x": [3]})[0], np.float32([3]))


def test_strings(tmp_path):
    source = """
        @operator("acme", "Op")
        def shout(words):
            return np.array([word.upper() + "!" for word in words], object)
    """
    model = custom({"x": (object, ["n"])})
    assert run(source, tmp_path, model, {"x": ["é", ""]})[0].tolist() == ["É!", "!"]


@pytest.mark.parametrize("arrays", ["None", "np.from_dlpack"])
@pytest.mark.parametrize("body", ["(x): return x * 2", "(x, *, out): np.add(x, x, out=out)"])
def test_arrays_with_and_without_dlpack(tmp_path, arrays, body):
    source = f"""
        @operator("acme", "Op", arrays={arrays})
        def double{body}
    """
    for x in (randn(3, 5), randn()):
        assert_close(run(source, tmp_path, custom({"x": x}), {"x": x})[0], 2 * x)


def test_the_planner_converts_to_a_type_that_the_function_takes(tmp_path):
    source = """
        @operator("acme", "Op", types=[np.float32])
        def width(x):
            return np.full_like(x, x.itemsize)
    """
    x = randn(3, dtype=np.float16)
    (y,) = run(source, tmp_path, custom({"x": x}), {"x": x})
    np.testing.assert_array_equal(y, np.float16([4, 4, 4]), strict=True)
    assert "no format for these types" in failure(source, tmp_path, custom({"x": (np.int8, [3])}))


def test_each_stream_of_requests_has_its_own_state(tmp_path):
    source = """
        @operator("acme", "Op", state=lambda x: x)
        def total(x, *, state):
            state += x
            return state
    """
    session = session_of(source, tmp_path, custom({"x": [1]}))
    a, b = session.create_state(), session.create_state()
    turns = [(a, 1), (b, 10), (a, 2), (b, 20)]
    assert [session.run(None, {"x": [x]}, state=s)[0][0] for s, x in turns] == [1, 10, 3, 30]

    a.reset()
    assert session.run(None, {"x": [5]}, state=a)[0][0] == 5


def test_a_random_operator_is_not_computed_in_advance(tmp_path):
    source = """
        counter = iter(range(100))

        @operator("acme", "Op", infer=lambda: TensorType([], np.int64), random=True)
        def count():
            return next(counter)
    """
    session = session_of(source, tmp_path, custom({}))
    first, second = (session.run(None, {})[0] for _ in range(2))
    assert second == first + 1


def test_it_takes_over_a_stock_operator_except_where_it_declines(tmp_path):
    source = """
        @operator("", "Relu", defines=False, declines=lambda node: node.inputs[0].ndim > 1)
        def marked(x):
            return np.full_like(x, 7)
    """
    for x, expected in [(np.float32([-1]), [7]), (np.float32([[-1]]), [[0]])]:
        model = make_model(node("Relu", "x", "y"), {"x": x})
        assert run(source, tmp_path, model, {"x": x})[0].tolist() == expected


def test_an_exception_has_its_traceback_and_the_nodes_name(tmp_path):
    source = """
        def inverse(x):
            return 1 / x.item()

        @operator("acme", "Op")
        def fragile(x):
            return inverse(x)
    """
    session = session_of(source, tmp_path, custom({"x": []}, name="the_node"))
    with pytest.raises(mini_infer.Error) as caught:
        session.run(None, {"x": np.float32(0)})
    for part in ["the_node", "in fragile", "return 1 / x.item()", "ZeroDivisionError"]:
        assert part in str(caught.value)
    assert "_pack_plugin" not in str(caught.value)

    assert session.run(None, {"x": np.float32(4)})[0] == 0.25


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_an_interruption_arrives_as_itself(tmp_path, kind):
    source = f"""
        @operator("acme", "Op")
        def interrupted(x):
            raise {kind.__name__}
    """
    with pytest.raises(kind):
        run(source, tmp_path, custom({"x": [1]}), {"x": [0]})


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("return x[:1]", "returns the shape [1] for output 0, where its rule has promised [3]"),
        ("return x / 2", "returns float64, where its rule has promised int8"),
        ("return x.astype(int) + 1000", "numbers that int8 cannot hold"),
        ("x + 1", "returns None"),
        ("x += 1", "read-only"),
        ("kept.append(x[1:]); return x", "keeps one of its arrays"),
    ],
)
def test_a_functions_mistake_is_named(tmp_path, statement, message):
    source = f"""
        kept = []

        @operator("acme", "Op")
        def mistaken(x):
            {statement}
    """
    x = np.int8([1, 2, 3])
    assert message in failure(source, tmp_path, custom({"x": x}), {"x": x})


def test_a_value_that_outlives_its_rule_is_refused(tmp_path):
    source = """
        kept = []

        @operator("acme", "Op", infer=lambda x: kept.append(x) or x)
        def late(x):
            return kept[0].constant
    """
    assert "had returned" in failure(source, tmp_path, custom({"x": [1]}), {"x": [0]})


def test_a_parameter_that_is_neither_an_input_nor_a_field_is_refused():
    with pytest.raises(TypeError, match=r"put a \* before it"):
        mini_infer.operator("acme", "Op")(lambda x, alpha=1.0: x)
    with pytest.raises(TypeError, match="annotate the field 'alpha'"):
        mini_infer.operator("acme", "Op")(lambda x, *, alpha: x)
