"""Seeded random graphs: optimised and unoptimised plans both give the reference's answers.

The graphs are made of the pieces that rewrites look for. Values are read several times and leave
as outputs at random, which is where a fusion goes wrong.
"""

import random
from collections import Counter

import numpy as np
import pytest
import spellings
from graph_builder import Graph, batch_norm, positive
from support import TOLERANCES, expected_outputs, operators, randn, reseed, verify, write_case

GRAPHS_OF_A_FAMILY = 60


class RandomGraph:
    """Every value in the pool has the input's shape, so any piece can read any of them."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.g = Graph()
        self.batch = self.rng.choice(["batch", 1, 3])
        self.pool = [self.g.input(*self.choose_shape())]

    def pick(self):
        return self.pool[-1] if self.rng.random() < 0.8 else self.rng.choice(self.pool)

    def build(self):
        pieces = [self.activation, self.residual, self.arithmetic, self.no_op, *self.layers()]
        for _ in range(self.rng.randint(3, 10)):
            self.pool.append(self.rng.choice(pieces)(self.pick()))
        also = [value for value in self.pool[1:-1] if self.rng.random() < 0.15]
        return self.g.model(self.pool[-1], *also)

    def activation(self, x):
        return self.rng.choice(list(spellings.ACTIVATIONS.values()))(self.g, x)

    def residual(self, x):
        return self.g.Add(*self.rng.sample([x, self.rng.choice(self.pool)], 2))

    def arithmetic(self, x):
        op = self.rng.choice(["Add", "Sub", "Mul", "Div"])
        operands = [x, positive(*self.rng.choice(self.constant_shapes()))]
        return self.g.add(op, *(operands if op == "Div" else self.rng.sample(operands, 2)))

    def no_op(self, x):
        g = self.g
        return self.rng.choice(
            [
                lambda: g.Identity(x),
                lambda: g.Dropout(x),
                lambda: g.Reshape(g.Flatten(x), g.Shape(x)),
                lambda: g.Transpose(g.Transpose(x)),
            ]
        )()


class RandomImageGraph(RandomGraph):
    def choose_shape(self):
        self.channels = self.rng.choice([3, 4, 6, 17])
        self.side = self.rng.choice([3, 4, 6])
        return self.batch, self.channels, self.side, self.side

    def constant_shapes(self):
        return [(), (self.channels, 1, 1), (self.side,), (1, self.channels, self.side, self.side)]

    def layers(self):
        return [self.conv, self.conv, self.conv, self.padded_conv, self.norm, self.swap]

    def conv(self, x, kernel=None, pads=None):
        kernel = kernel or self.rng.choice([1, 3])
        group = self.rng.choice([1, 1, self.channels])
        weights = randn(self.channels, self.channels // group, kernel, kernel)
        weights /= np.sqrt(weights[0].size)
        bias = self.rng.choice([None, randn(self.channels)])
        return self.g.Conv(x, weights, bias, group=group, pads=pads or [kernel // 2] * 4)

    def padded_conv(self, x):
        padded = self.g.Pad(x, [0, 0, 1, 2, 0, 0, 0, 0], self.rng.choice([0.0, 0.0, 1.0]))
        return self.conv(padded, kernel=3, pads=[0, 0, 1, 0])

    def norm(self, x):
        return batch_norm(self.g, x, self.channels)

    def swap(self, x):
        return self.g.Transpose(x, perm=[0, 1, 3, 2])


class RandomTextGraph(RandomGraph):
    def choose_shape(self):
        self.heads, self.size = self.rng.choice([(1, 8), (2, 4), (3, 5), (2, 16)])
        self.width = self.heads * self.size
        self.seq = self.rng.choice(["seq", 1, 8])
        return self.batch, self.seq, self.width

    def constant_shapes(self):
        return [(), (self.width,), (1, 1, self.width)]

    def layers(self):
        return [self.linear, self.linear, self.attention, self.layer_norm, self.rms_norm]

    def linear(self, x):
        return spellings.linear(self.g, x, self.width, self.width, bias=self.rng.random() < 0.7)

    def attention(self, x):
        core = self.rng.choice([spellings.eager_attention, spellings.sdpa_attention])
        mask = self.g.input(self.batch, 1, 1, self.seq) if self.rng.random() < 0.5 else None
        return spellings.self_attention(self.g, x, self.heads, self.size, core, mask)

    def layer_norm(self, x):
        return spellings.layer_norm(self.g, x, self.width)

    def rms_norm(self, x):
        return self.g.Div(x, spellings.root_mean_square(self.g, x))


def write_random_case(folder, family, seed):
    reseed(f"{family.__name__} {seed}")
    graph = family(seed)
    model = graph.build()
    feeds = graph.g.feeds()
    sets = list(zip(feeds, expected_outputs(model, feeds), strict=True))
    return write_case(folder / f"{family.__name__}-{seed}", model, sets)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("random_graphs")
    return [
        write_random_case(folder, family, seed)
        for family in (RandomImageGraph, RandomTextGraph)
        for seed in range(GRAPHS_OF_A_FAMILY)
    ]


@pytest.mark.parametrize("optimize", [False, True])
def test_plans_give_the_reference_answers(cases, target, optimize):
    tolerance = TOLERANCES[target["precision"]]
    report = verify("--tolerance", tolerance, *cases, repeat=3, optimize=optimize, **target)
    assert [case["passed"] for case in report["cases"]] == [True] * len(cases)


def test_the_graphs_exercise_the_fusions(cases):
    planned = Counter(
        op.rpartition("::")[2] for case in cases for op in operators(case / "model.onnx")
    )
    for op in ("FusedConv", "FusedLinear", "FusedAttention", "AddLayerNorm", "RMSNormalization"):
        assert planned[op] > 0, planned
