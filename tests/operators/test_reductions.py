import numpy as np
import pytest
from one_node import FLOATS, NUMBERS, check_node, check_refusal, floats, sample
from support import ints, randn

REDUCTIONS = ["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"]


@pytest.mark.parametrize("axes", [[0], [1], [-1], [0, 2], [1, 3], [2, 3], [0, 1, 2, 3]], ids=str)
@pytest.mark.parametrize("kind", REDUCTIONS)
def test_reduction(kind, axes):
    check_node(f"Reduce{kind}", randn(3, 37, 5, 19), ints(axes))


@pytest.mark.parametrize(("kind", "length"), [("Sum", 3), ("Min", 2), ("L2", 12), ("L1", 1)])
def test_reduction_of_many_short_rows(kind, length):
    check_node(f"Reduce{kind}", randn(5003, length), ints([1]))


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("kind", ["Sum", "Max", "Prod"])
def test_reduction_of_each_type(kind, dtype):
    check_node(f"Reduce{kind}", sample(dtype, 2, 601, 1), ints([0]), keepdims=0)


def test_a_long_sum_stays_accurate():
    x = np.full((3_000_001, 2), 0.1, np.float32)
    check_node("ReduceMean", x, ints([0]), keepdims=0, expected=floats(0.1, 0.1))
    check_node("ReduceMean", x, keepdims=0, expected=np.float32(0.1))


def test_log_sum_exp_does_not_overflow():
    x = np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]])
    expected = floats(1000 + np.log(2), -np.inf, np.inf)
    check_node("ReduceLogSumExp", x, ints([1]), keepdims=0, expected=expected)


def test_nan_wins_an_extremum():
    x = randn(2, 37)
    x[1, 20] = np.nan
    check_node("ReduceMax", x, ints([1]), expected=x.max(1, keepdims=True))
    check_node("ReduceMin", x, ints([0]), expected=x.min(0, keepdims=True))


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint64])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_orderings_with_ties(axis, dtype):
    x = sample(np.uint8, 9, 7, 523).astype(dtype)
    for last in (0, 1):
        check_node("ArgMax", x, axis=axis, select_last_index=last)
        check_node("ArgMin", x, axis=axis, select_last_index=last, keepdims=0)
    order = np.argsort(x, axis, kind="stable").take(range(4), axis)
    expected = [np.take_along_axis(x, order, axis), order]
    check_node("TopK", x, ints([4]), axis=axis, largest=0, outputs=2, expected=expected)


@pytest.mark.parametrize("k", [1, 70, 2003])
def test_top_k_of_rows_that_rise_fall_and_wander(k):
    rising = np.arange(2003, dtype=np.float32) // 3
    x = np.stack([rising, -rising, np.round(randn(2003) * 9)])
    order = np.argsort(-x, kind="stable")[:, :k]
    check_node("TopK", x, ints([k]), outputs=2, expected=[np.take_along_axis(x, order, 1), order])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_running_totals(axis):
    x = randn(3, 5, 523)
    check_node("CumSum", x, ints(axis), exclusive=1, reverse=1)
    check_node("CumSum", x, ints(axis))
    check_node("LogCumSumExp", x * 100, axis=axis, opset=29)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
def test_softmax(op, axis, dtype):
    check_node(op, sample(dtype, 3, 37, 71), axis=axis)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("axis", "weights"), [(-1, (37,)), (1, (5, 37)), (1, (37,)), (2, (5, 1))])
def test_layer_norms(axis, weights, dtype):
    x, scale, bias = sample(dtype, 3, 5, 37), sample(dtype, *weights), sample(dtype, *weights)
    check_node("LayerNormalization", x, scale, bias, axis=axis)
    check_node("RMSNormalization", x, scale, axis=axis)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(2, 6, 19), (3, 6, 5, 7)])
def test_channel_norms(shape, dtype):
    x = sample(dtype, *shape)
    scale, bias, mean, spread = (sample(dtype, 6) for _ in range(4))
    check_node("BatchNormalization", x, scale, bias, mean, spread**2)
    check_node("InstanceNormalization", x, scale, bias)

    groups = x.reshape(shape[0], 2, -1)
    unit = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    each = (unit.reshape(shape).swapaxes(1, -1) * scale + bias).swapaxes(1, -1)
    check_node("GroupNormalization", x, scale, bias, num_groups=2, expected=each)
    shared = (unit * scale[:2, None] + bias[:2, None]).reshape(shape)
    check_node(
        "GroupNormalization", x, scale[:2], bias[:2], num_groups=2, opset=18, expected=shared
    )


def test_rarer_norms():
    x = randn(2, 7, 6, 5)
    check_node("LRN", x * 20, size=5, peer="ort")
    check_node("LpNormalization", x, axis=1, p=1, peer="ort")
    check_node("MeanVarianceNormalization", x + 3, peer="ort")
    check_node("GlobalLpPool", x, p=3)
    check_node("LpPool", x, p=3, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 0, 1], peer="ort")


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses(reduction):
    scores, labels = randn(3, 4, 5), np.abs(sample(np.int64, 3, 5)) % 4
    settings = {"reduction": reduction, "ignore_index": 1}
    check_node("SoftmaxCrossEntropyLoss", scores, labels, randn(4) ** 2, outputs=2, **settings)


def test_bad_nodes_are_refused():
    check_refusal("axis 2 is outside", "ReduceSum", randn(2, 3), ints([2]))
    check_refusal("k is larger", "TopK", randn(3), ints([4]), outputs=2)
    check_refusal("empty axis", "ArgMax", randn(0, 3))
