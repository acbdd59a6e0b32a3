"""Nodes that change nothing go, and those that only look so stay."""

import numpy as np
import pytest
from graph_builder import Graph
from onnx import TensorProto
from support import ints, randn

END = np.iinfo(np.int64).max

NO_OPS = {
    "identity": lambda g, x: g.Identity(x),
    "dropout": lambda g, x: g.Dropout(x, 0.5),
    "dropout_not_training": lambda g, x: g.Dropout(x, 0.5, np.array(False)),
    "dropout_with_unread_mask": lambda g, x: g.Dropout(x, outputs=2)[0],
    "cast": lambda g, x: g.Cast(x, to=TensorProto.FLOAT),
    "reshape": lambda g, x: g.Reshape(x, [0, 4, -1]),
    "reshape_and_back": lambda g, x: g.Reshape(g.Flatten(x), g.Shape(x)),
    "unsqueeze_and_back": lambda g, x: g.Squeeze(g.Unsqueeze(x, [1]), [1]),
    "expand": lambda g, x: g.Expand(x, [1, 4]),
    "transpose": lambda g, x: g.Transpose(x, perm=[0, 1, 2]),
    "transpose_and_back": lambda g, x: g.Transpose(g.Transpose(x, perm=[1, 2, 0]), perm=[2, 0, 1]),
    "reverse_twice": lambda g, x: g.Transpose(g.Transpose(x)),
    "slice": lambda g, x: g.Slice(x, [0, 0], [END, 4], [0, 2]),
    "concat": lambda g, x: g.Concat(x, axis=1),
}

LOOKALIKES = {
    "Cast": lambda g, x: g.Cast(g.Cast(x, to=TensorProto.INT32), to=TensorProto.FLOAT),
    "Expand": lambda g, x: g.Expand(x, [1, 1, 1, 1]),
    "Transpose": lambda g, x: g.Transpose(x, perm=[0, 2, 1]),
    "Slice": lambda g, x: g.Slice(x, [-1], [-END], [1], [-1]),
}


@pytest.mark.parametrize("name", NO_OPS)
def test_no_op_goes(name):
    g = Graph()
    g.check(g.Neg(NO_OPS[name](g, g.input("batch", 4, 4))), plan=["Neg"])


@pytest.mark.parametrize("op", LOOKALIKES)
def test_lookalike_stays(op):
    g = Graph()
    g.check(g.Neg(LOOKALIKES[op](g, g.input("batch", 4, 4))), has=[op])


def test_outputs_that_are_an_input_or_each_other_keep_their_names():
    g = Graph()
    x = g.input("batch", 3)
    y = g.Neg(x)
    g.check(g.Identity(x), y, g.Identity(y), g.Dropout(y), has=["Neg"])


def test_dropout_stays_if_its_mask_is_read():
    g = Graph()
    g.check(*g.Dropout(g.input("batch", 3), outputs=2), has=["Dropout"])


def test_reshapes_merge():
    g = Graph()
    y = g.Unsqueeze(g.Reshape(g.Flatten(g.input("batch", "seq", 6), axis=2), [-1, 2, 3]), [0])
    g.check(g.Neg(y), plan=["Reshape", "Neg"])


def test_merged_reshape_keeps_an_empty_dim():
    g = Graph()
    y = g.Unsqueeze(g.Unsqueeze(g.input(3, 0), [0]), [0])
    g.check(g.Neg(y), lacks=["Unsqueeze"])


def test_reshape_to_a_shape_that_is_data_stays():
    g = Graph()
    shape = g.input(2, dtype=np.int64, make=lambda _: ints([4, 3]))
    y = g.Unsqueeze(g.Reshape(g.Flatten(g.input(2, 2, 3)), shape), [0])
    g.check(y, has=["Reshape"])


def test_transposes_merge_in_the_right_order():
    g = Graph()
    y = g.Transpose(g.Transpose(g.input("batch", 3, 3, 3), perm=[0, 2, 3, 1]), perm=[0, 2, 1, 3])
    g.check(y, plan=["Transpose"])


@pytest.mark.parametrize("keepdims", [0, 1])
def test_spatial_mean_becomes_pooling(keepdims):
    g = Graph()
    y = g.ReduceMean(g.input("batch", 3, 4, 5), [-1, -2], keepdims=keepdims)
    g.check(y, has=["GlobalAveragePool"], lacks=["ReduceMean"])


@pytest.mark.parametrize("axes", [[1, 2], [3], [1, 2, 3]])
def test_other_means_stay(axes):
    g = Graph()
    g.check(g.ReduceMean(g.input("batch", 3, 4, 5), axes), plan=["ReduceMean"])


def test_a_product_of_a_column_and_a_row_is_a_mul():
    g = Graph()
    x = g.input("batch", 1, "seq")
    column = g.Expand(randn(1, 5, 1), g.Concat(g.Shape(x, end=1), [1, 1], axis=0))
    g.check(g.MatMul(column, x), plan=["Mul"])
