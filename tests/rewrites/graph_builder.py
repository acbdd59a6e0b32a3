"""Writes a pattern as nested calls, and checks both its plan and its answers.

g = Graph()
y = g.Relu(g.Conv(g.input("batch", 3, 5, 5), randn(4, 3, 1, 1)))
g.check(y, plan=["FusedConv"])
"""

import numpy as np
from support import check, make_model, node, operators, randn

# Dynamic dims take each of these in turn, in one context.
SIZES = [{"batch": 2, "seq": 5, "keys": 3}, {"batch": 1, "seq": 1, "keys": 9}]


def _as_constant(value):
    if isinstance(value, float):
        return np.float32(value)
    return np.array(value, np.int64) if isinstance(value, int | list) else value


class Graph:
    """An operand is a value's name, None, an array, a float32 number, or int64 numbers."""

    def __init__(self, opset=21):
        self.opset = opset
        self.nodes = []
        self.constants = {}
        self.inputs = {}
        self._makers = {}

    def input(self, *shape, dtype=np.float32, make=None):
        """`make(*dims)` gives the data, which is otherwise normally distributed."""
        name = f"input{len(self.inputs)}"
        self.inputs[name] = (dtype, list(shape))
        self._makers[name] = make or (lambda *dims: randn(*dims, dtype=dtype))
        return name

    def constant(self, value):
        name = f"constant{len(self.constants)}"
        self.constants[name] = _as_constant(value)
        return name

    def add(self, op, *operands, outputs=1, **attributes):
        inputs = [
            "" if item is None else item if isinstance(item, str) else self.constant(item)
            for item in operands
        ]
        name = f"{op}{len(self.nodes)}"
        results = [f"{name}_{index}" for index in range(outputs)]
        self.nodes.append(node(op, inputs, results, name=name, **attributes))
        return results[0] if outputs == 1 else results

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)
        return lambda *operands, **attributes: self.add(op, *operands, **attributes)

    def model(self, *outputs):
        return make_model(
            self.nodes, self.inputs, list(outputs), constants=self.constants, opset=self.opset
        )

    def feeds(self):
        return [
            {
                name: self._makers[name](*(sizes.get(dim, dim) for dim in shape))
                for name, (_, shape) in self.inputs.items()
            }
            for sizes in SIZES
        ]

    def check(self, *outputs, plan=None, has=(), lacks=(), peer="reference"):
        """`plan` lists every operator of the CPU plan, in any order. Returns those operators."""
        model = self.model(*outputs)
        with np.errstate(all="ignore"):
            check(model, self.feeds(), peer=peer)

        planned = [op.rpartition("::")[2] for op in operators(model)]
        assert plan is None or sorted(planned) == sorted(plan)
        assert set(has) <= set(planned), planned
        assert not set(lacks) & set(planned), planned
        return planned


def positive(*shape):
    return np.abs(randn(*shape)) + np.float32(0.5)


def batch_norm(g, x, channels):
    statistics = randn(channels), randn(channels), randn(channels), positive(channels)
    return g.BatchNormalization(x, *statistics, epsilon=0.01)
