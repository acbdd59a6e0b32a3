"""Checks one node in every way that a model may hold it."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support import assert_close, expected_outputs, make_model, node, randn

import mini_infer

FLOATS = [np.float32, np.float64, np.float16]
SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
NUMBERS = FLOATS + SIGNED + UNSIGNED
ALL_TYPES = [*NUMBERS, bfloat16, np.bool_]

OPSET = 24


def sample(dtype, *shape):
    """Small values, so that no type overflows."""
    values = randn(*shape, dtype=np.float64)
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(values > 0)
    return np.asarray({"i": values * 3, "u": abs(values) * 3}.get(kind, values)).astype(dtype)


def floats(*values):
    return np.array(values, np.float32)


def _single(op, inputs, outputs, attributes):
    named = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs) if x is not None}
    names = [f"x{i}" if x is not None else "_" for i, x in enumerate(inputs)]
    return node(op, names, [f"y{i}" for i in range(outputs)], name="tested", **attributes), named


def _in_channels_last(tested, named, wanted):
    """Puts the node between poolings of one pixel, which change nothing but the layout."""

    def fits(array):
        return array.dtype == np.float32 and 3 <= array.ndim <= 5 and array.size > 0

    def pool(source, target, array):
        return node("MaxPool", [source], [target], kernel_shape=[1] * (array.ndim - 2))

    if not fits(named["x0"]):
        return None
    inner = type(tested)()
    inner.CopyFrom(tested)
    inner.input[0] = "before"
    nodes = [pool("x0", "before", named["x0"]), inner]
    if fits(wanted["y0"]) and np.isfinite(wanted["y0"]).all():
        inner.output[0] = "after"
        nodes.append(pool("after", "y0", wanted["y0"]))
    return nodes


def run_model(model, feed, **settings):
    session = mini_infer.InferenceSession(model.SerializeToString(), **{"threads": 2, **settings})
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def check_node(op, *inputs, outputs=1, opset=OPSET, peer="reference", expected=None, **attributes):
    """`expected` is an array or a list of them, in place of the peer's answers."""
    tested, named = _single(op, inputs, outputs, attributes)
    names = list(tested.output)
    plain = make_model(tested, named, opset=opset)
    if expected is None:
        wanted = expected_outputs(plain, [named], peer)[0]
    else:
        listed = expected if isinstance(expected, list) else [expected]
        wanted = dict(zip(names, map(np.asarray, listed), strict=True))

    first, rest = {"x0": named["x0"]}, {name: x for name, x in named.items() if name != "x0"}
    dynamic = {"x0": (named["x0"].dtype, [f"d{i}" for i in range(named["x0"].ndim)])}
    forms = {
        "every input as data": (plain, named),
        "constant settings": (make_model(tested, first, constants=rest, opset=opset), first),
        "dynamic sizes": (make_model(tested, dynamic, constants=rest, opset=opset), first),
    }
    if np.isfinite(named["x0"].astype(np.float64)).all() and (
        nodes := _in_channels_last(tested, named, wanted)
    ):
        forms["channels_last"] = (
            make_model(nodes, first, names, constants=rest, opset=opset),
            first,
        )

    for form, (model, feed) in forms.items():
        actual = run_model(model, feed)
        for name in names:
            assert_close(actual[name], wanted[name], name=f"{name} of {op} with {form}")


def check_refusal(words, op, *inputs, outputs=1, opset=OPSET, **attributes):
    """The node must be refused, by name and with these words."""
    tested, named = _single(op, inputs, outputs, attributes)
    with pytest.raises(mini_infer.Error, match=words) as refusal:
        run_model(make_model(tested, named, opset=opset), named)
    assert "tested" in str(refusal.value)
