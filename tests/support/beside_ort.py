"""Runs a model in this process beside ONNX Runtime, for values that no plain array holds."""

import numpy as np
import pytest

import mini_infer
from support.compare import onnx_runtime
from support.models import make_model, node


def strings(*items):
    return np.array(items, dtype=object)


def session(model, **settings):
    return mini_infer.InferenceSession(model.SerializeToString(), **{"threads": 2, **settings})


def assert_same(actual, expected, tolerance=1e-5):
    """Floats within the tolerance, each by itself. All else is exact, even the order of keys."""
    assert type(actual) is type(expected)
    if isinstance(expected, list) and expected and isinstance(expected[0], dict):
        assert [list(each) for each in actual] == [list(each) for each in expected]
        rows = [np.array([list(each.values()) for each in maps]) for maps in (actual, expected)]
        assert_same(*rows, tolerance)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance)
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def agree(model, *feeds, tolerance=1e-5):
    ours, theirs = session(model), onnx_runtime(model)
    for feed in feeds:
        assert_same(ours.run(None, feed), theirs.run(None, feed), tolerance)


def single(op, inputs, *, domain="", version=1, outputs=1, is_open=True, **attributes):
    """A model of one node, and its feed. `is_open` is about the inputs' first sizes."""
    feed = {f"x{index}": x for index, x in enumerate(inputs)}
    shapes = {
        name: (x.dtype, [f"rows_{name}", *x.shape[1:]]) if is_open and x.ndim > 0 else x
        for name, x in feed.items()
    }
    names = [f"y{index}" for index in range(outputs)]
    model = make_model(
        node(op, list(feed), names, name="tested", domain=domain, **attributes), shapes
    )
    if domain:
        model.opset_import[1].version = version
    return model, feed


def result(op, *inputs, **options):
    model, feed = single(op, inputs, **options)
    return session(model).run(None, feed)


def agree_on_node(op, *inputs, tolerance=1e-5, **options):
    agree(*single(op, inputs, **options), tolerance=tolerance)


def assert_refused(words, op, *inputs, **options):
    with pytest.raises(mini_infer.Error, match=words) as refusal:
        result(op, *inputs, **options)
    assert "tested" in str(refusal.value)
