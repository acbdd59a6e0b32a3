"""`session.map`, with one replica and with several."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import make_model, node
from support.interrupts import interrupt

import mini_infer

pytestmark = pytest.mark.parametrize("replicas", [1, 3])


def session_of(model, replicas):
    return mini_infer.InferenceSession(model.SerializeToString(), devices=["cpu"] * replicas)


def negation(replicas):
    return session_of(make_model(node("Neg", "x", "y"), {"x": ["n"]}), replicas)


def test_a_generator_may_reuse_its_dict_and_its_buffer(replicas):
    def feeds():
        feed = {"x": np.zeros(50_000, np.float32)}
        for value in range(50):
            feed["x"][:] = value
            yield feed

    results = list(negation(replicas).map(feeds()))
    assert [(y.min(), y.max()) for (y,) in results] == [(-value, -value) for value in range(50)]


def test_the_results_before_a_bad_feed_arrive(replicas):
    results = negation(replicas).map([{"x": [1]}, {"x": [2]}, {"wrong": [3]}])
    assert [next(results), next(results)] == [[-1], [-2]]
    with pytest.raises(mini_infer.Error, match="no input 'wrong'"):
        next(results)


def test_ctrl_c_ends_the_runs(replicas):
    flags = [helper.make_tensor_value_info(name, TensorProto.BOOL, []) for name in ("on", "next")]
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "ab"]
    body = helper.make_graph(
        [node("Identity", "on", "next"), node("Neg", "a", "b")],
        "forever",
        [helper.make_tensor_value_info("turn", TensorProto.INT64, []), flags[0], values[0]],
        [flags[1], values[1]],
    )
    endless = node("Loop", "_ yes x", "y", body=body)
    session = session_of(make_model(endless, {"x": [1]}, constants={"yes": np.True_}), replicas)

    interrupt(lambda: list(session.map({"x": [1]} for _ in range(20))), after=0.3)
