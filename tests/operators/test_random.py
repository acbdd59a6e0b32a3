import numpy as np
import pytest
from support import make_model, node

import mini_infer

COUNT = 200_000

# Five standard errors of a mean of so many draws with a deviation of one.
MARGIN = 5 / np.sqrt(COUNT)


def draws(op, x, runs=1, fields=None, **settings):
    model = make_model(node(op, "x", "y", **(fields or {})), {"x": x})
    session = mini_infer.InferenceSession(model.SerializeToString(), **settings)
    return np.stack([session.run(None, {"x": x})[0] for _ in range(runs)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normal(dtype):
    y = draws("RandomNormalLike", np.zeros(COUNT, dtype), fields={"mean": 3.0, "scale": 2.0})[0]
    unit = (y - 3) / 2
    assert y.dtype == dtype
    assert abs(unit.mean()) < MARGIN
    assert abs(unit.std() - 1) < MARGIN
    assert abs(np.mean(abs(unit) < 1) - 0.6827) < MARGIN
    assert abs(np.mean(unit[1:] * unit[:-1])) < MARGIN


def test_uniform():
    y = draws("RandomUniformLike", np.zeros(COUNT, np.float32), fields={"low": -1.0})[0]
    shares = np.histogram(y, 4, (-1, 1))[0] / COUNT
    assert y.min() >= -1 and y.max() < 1
    np.testing.assert_allclose(shares, 0.25, atol=MARGIN)


def test_bernoulli():
    chances = np.tile(np.float32([0, 0.3, 1]), (COUNT, 1))
    shares = draws("Bernoulli", chances)[0].mean(0, np.float64)
    assert (shares[0], shares[2]) == (0, 1)
    assert abs(shares[1] - 0.3) < MARGIN


def test_multinomial():
    logits = np.float32([[100 + np.log(0.2), -np.inf, 100 + np.log(0.8), -np.inf]])
    counts = np.bincount(draws("Multinomial", logits, fields={"sample_size": COUNT}).ravel())
    assert len(counts) == 3 and counts[1] == 0
    assert abs(counts[0] / COUNT - 0.2) < MARGIN


@pytest.mark.parametrize("seeded", [{"fields": {"seed": 7.0}}, {"seed": 7}], ids=["node", "config"])
def test_a_seed_decides_the_series_of_runs_whatever_the_threads(seeded):
    x = np.zeros(10_001, np.float32)
    one, two = (draws("RandomNormalLike", x, 2, threads=count, **seeded) for count in (1, 2))
    np.testing.assert_array_equal(one, two)
    assert not np.array_equal(one[0], one[1])


def test_a_node_without_inputs_is_drawn_anew_in_every_run():
    model = make_model(node("RandomUniform", [], "y", shape=[9]), {})
    session = mini_infer.InferenceSession(model.SerializeToString())
    assert not np.array_equal(session.run(None, {})[0], session.run(None, {})[0])
