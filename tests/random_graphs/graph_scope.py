"""A graph under construction, and what is known of its values."""

import itertools
import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from support import make_model, node


@dataclass(frozen=True)
class Value:
    """A float tensor. A dim is a number, or a word: dims with the same word have the same size."""

    name: str
    dims: tuple

    @property
    def rank(self):
        return len(self.dims)

    def with_dim(self, axis, dim):
        return (*self.dims[:axis], dim, *self.dims[axis + 1 :])

    def without_dim(self, axis):
        return self.dims[:axis] + self.dims[axis + 1 :]


def is_fixed(dim):
    return isinstance(dim, int)


def typed(name, dtype=TensorProto.FLOAT, dims=None):
    shape = dims and [dim if is_fixed(dim) else None for dim in dims]
    return helper.make_tensor_value_info(name, dtype, [] if dims == () else shape)


class Scope:
    """The main graph or a body. A body can read every value of the scopes around it."""

    def __init__(self, seed=None, outer=None):
        self.rng = outer.rng if outer else random.Random(seed)
        self.numbers = outer.numbers if outer else np.random.default_rng(seed)
        self.counter = outer.counter if outer else itertools.count()
        self.depth = outer.depth + 1 if outer else 0
        self.pool = list(outer.pool) if outer else []
        self.nodes, self.constants = [], {}

    def fresh(self, stem="v"):
        return f"{stem}{next(self.counter)}"

    def chance(self, probability):
        return self.rng.random() < probability

    def weights(self, *shape, scale=1.0):
        return np.asarray(scale * self.numbers.standard_normal(shape), np.float32)

    def name_of(self, operand):
        """An operand is a Value, a name, None to leave it out, or the contents of a constant."""
        if isinstance(operand, Value):
            return operand.name
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = self.fresh("c")
        self.constants[name] = np.float32(operand) if type(operand) is float else np.array(operand)
        return name

    def add_many(self, count, op, *operands, **attributes):
        outputs = [self.fresh() for _ in range(count)]
        inputs = [self.name_of(operand) for operand in operands]
        self.nodes.append(node(op, inputs, outputs, name=f"{op}_{outputs[0]}", **attributes))
        return outputs

    def add(self, op, *operands, **attributes):
        return self.add_many(1, op, *operands, **attributes)[0]

    def pick(self):
        return self.pool[-1] if self.chance(0.7) else self.rng.choice(self.pool)

    def pick_like(self, x):
        return self.rng.choice([x, *(value for value in self.pool if value.dims == x.dims)])

    def body(self, inputs, outputs):
        constants = [numpy_helper.from_array(np.asarray(v), k) for k, v in self.constants.items()]
        return helper.make_graph(self.nodes, self.fresh("body"), inputs, outputs, constants)

    def model(self, inputs, outputs):
        names = list(dict.fromkeys(value.name for value in outputs))
        return make_model(self.nodes, inputs, names, constants=self.constants)
