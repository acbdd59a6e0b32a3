"""Which tactic a step gets at each size, and when it is configured again."""

import numpy as np
import onnx
import pytest
from support import PREFIX, cli, make_model, node

import mini_infer

PACKS = [PREFIX / "tests/tactics"]


@pytest.fixture
def model(tmp_path):
    nodes = [node("TunedSize", "x", "y", domain="test"), node("Neg", "other", "z")]
    inputs = {"x": ["batch", 10], "other": ["batch", "length"]}
    onnx.save(make_model(nodes, inputs, ["y", "z"]), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def run(session, batch, length=1):
    """The batch that the step's tactic was tuned for, and how often it has been configured."""
    feed = {"x": np.zeros((batch, 10), np.float32), "other": np.zeros((batch, length), np.float32)}
    y = session.run(["y"], feed)[0]
    return y[0, 0] / 10, y[0, 1]


@pytest.mark.parametrize("from_plan_file", [False, True])
def test_open_sizes_get_the_winner_at_the_nearest_likely_size(model, from_plan_file):
    if from_plan_file:
        cli("build", model, "-o", model.with_suffix(".plan"), pack_dirs=PACKS)
        model = model.with_suffix(".plan")

    session = mini_infer.InferenceSession(model, pack_dirs=PACKS)
    tuned = [run(session, batch)[0] for batch in (1, 2, 4, 5, 32, 48, 1000)]
    assert tuned == [1, 3, 3, 8, 24, 0, 0]


def test_sizes_that_were_told_are_the_only_ones_tuned_for(model):
    dims = {"batch": {"opt": 12}, "length": {"opt": 3}}
    session = mini_infer.InferenceSession(model, pack_dirs=PACKS, dims=dims)
    assert [run(session, batch)[0] for batch in (1, 7, 12, 23, 24)] == [0, 12, 12, 12, 0]


def test_a_step_is_configured_only_when_its_own_shapes_are_new(model):
    session = mini_infer.InferenceSession(model, pack_dirs=PACKS)
    assert {run(session, 3, length)[1] for length in range(1, 200)} == {1}
    assert [run(session, batch)[1] for batch in (4, 5, 4, 5)] == [2, 3, 3, 3]
