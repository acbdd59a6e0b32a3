import itertools

import numpy as np
import pytest
from one_node import ALL_TYPES, check_node, check_refusal, floats, run_model, sample
from support import assert_close, ints, make_model, node, randn

import mini_infer

LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def indices(size, *shape):
    return (randn(*shape) * 1000).astype(np.int64) % (2 * size) - size


@pytest.mark.parametrize("perm", list(itertools.permutations(range(4))), ids=str)
def test_transpose(perm):
    check_node("Transpose", randn(2, 37, 3, 67), perm=perm)


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_every_type_moves(dtype):
    x = sample(dtype, 3, 35, 41)
    check_node("Transpose", x, perm=[0, 2, 1])
    check_node("Concat", x, x[:, :2], axis=1)
    check_node("Gather", x, indices(41, 2, 3), axis=2)


@pytest.mark.parametrize("step", [1, 3, -1, -2, HIGHEST, LOWEST])
@pytest.mark.parametrize("bounds", [(1, -1), (-1, LOWEST), (HIGHEST, 2), (-5, HIGHEST), (3, 3)])
def test_slice(bounds, step):
    x = randn(2, 7, 19)
    part = slice(*bounds, step)
    lists = [ints([value] * 2) for value in (*bounds, step)]
    check_node("Slice", x, *lists[:2], ints([-1, 1]), lists[2], expected=x[:, part, part])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_concat_and_split(axis):
    x = randn(6, 7, 5, 8)
    parts = np.split(x, [2, 2, 3], axis)
    check_node("Concat", *parts, axis=axis, expected=x)
    sizes = ints([part.shape[axis] for part in parts])
    check_node("Split", x, sizes, axis=axis, outputs=4, expected=parts)


def test_concat_of_computed_parts_that_are_read_again():
    x = randn(1, 5, 7)
    nodes = [
        node("Relu", "x", "a"),
        node("Neg", "x", "b"),
        node("Concat", "a b a", "all", axis=1),
        node("Exp", "all", "y"),
        node("Mul", "a b", "z"),
    ]
    actual = run_model(make_model(nodes, {"x": x}, "y z"), {"x": x})
    a = np.maximum(x, 0)
    assert_close(actual["y"], np.exp(np.concatenate([a, -x, a], 1)))
    assert_close(actual["z"], a * -x)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize(
    "pads", [[(0, 0), (1, 2), (3, 0), (2, 1)], [(2, 3), (0, 0), (9, 11), (0, 20)]]
)
def test_pad(mode, pads):
    x = randn(1, 3, 4, 19)
    check_node("Pad", x, ints(pads).T.ravel(), mode=mode, expected=np.pad(x, pads, mode))


def test_negative_pads_crop():
    x = randn(2, 5, 6)
    cropped = np.pad(x[:, 2:, :-1], [(0, 0), (0, 1), (2, 0)], constant_values=7)
    check_node("Pad", x, ints([0, -2, 2, 0, 1, -1]), np.float32(7), expected=cropped)
    check_node("Pad", floats(1, 2), ints([-3, 4]), np.float32(7), expected=floats(7, 7, 7))


def test_repetition_and_blocks():
    x = randn(2, 8, 1, 6)
    check_node("Expand", x, ints([1, 1, 5, 1]))
    check_node("Tile", x, ints([2, 1, 3, 2]))
    check_node("DepthToSpace", x, blocksize=2, mode="CRD")
    check_node("DepthToSpace", x, blocksize=2)
    check_node("SpaceToDepth", randn(2, 5, 6, 9), blocksize=3)
    check_node("CenterCropPad", x, ints([5, 9]), axes=[1, 3])


def test_reshape_of_the_spatial_axes_alone():
    check_node("Reshape", randn(2, 5, 3, 4), ints([0, 0, -1]))
    check_node("Reshape", randn(2, 5, 3, 4), ints([2, 3, 5, 4]))
    check_node("Unsqueeze", randn(2, 5, 3), ints([2]))


@pytest.mark.parametrize("k", [0, 2, -1, HIGHEST, LOWEST])
@pytest.mark.parametrize("upper", [0, 1])
def test_trilu(upper, k):
    x = randn(2, 4, 7)
    expected = (np.triu if upper else np.tril)(x, np.clip(k, -9, 9))
    check_node("Trilu", x, ints(k), upper=upper, expected=expected)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_gathers(axis):
    x = randn(5, 7, 301)
    check_node("Gather", x, indices(x.shape[axis], 3, 11).astype(np.int32), axis=axis)
    check_node("GatherElements", x, indices(x.shape[axis], 4, 7, 299), axis=axis, peer="ort")
    check_node("GatherND", x, indices(5, *x.shape[:axis], 6, 1), batch_dims=axis, peer="ort")


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min", "mean"])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_scatters_with_repeated_indices(reduction, dtype):
    x = sample(dtype, 4, 5, 6)
    settings = {"reduction": reduction, "opset": 29}
    check_node(
        "ScatterElements", x, indices(5, 4, 9, 6), sample(dtype, 4, 9, 6), axis=1, **settings
    )
    check_node("ScatterND", x, indices(4, 11, 2), sample(dtype, 11, 6), **settings)


@pytest.mark.parametrize("share", [0.002, 0.5, 1])
@pytest.mark.parametrize("size", [63, 64, 65, 1031])
def test_non_zero_of_sparse_and_dense_flags(size, share):
    flags = np.random.default_rng(size).random((3, size)) < share
    check_node("NonZero", flags, expected=np.array(np.nonzero(flags)))


def test_selections():
    x = sample(np.int32, 6, 5, 7) // 4
    check_node("NonZero", x)
    check_node("NonZero", floats(0, -0.0), expected=np.zeros((1, 0), np.int64))
    check_node("Compress", x, np.array([True, False, True]), axis=1)
    check_node("Unique", x.astype(np.int64), outputs=4, sorted=0, peer="ort")
    check_node("Unique", x[:, 0, :2].astype(np.int64), outputs=4, axis=0, peer="ort")


def test_squeeze_without_axes_follows_the_sizes():
    model = make_model([node("Squeeze", "x", "s"), node("Neg", "s", "y")], {"x": ["n", 1, 3]})
    session = mini_infer.InferenceSession(model.SerializeToString())
    for x in (randn(2, 1, 3), randn(1, 1, 3), randn(4, 1, 3)):
        assert_close(session.run(None, {"x": x})[0], -x.squeeze())


def test_placements():
    check_node("OneHot", ints([[0, -1], [5, 2]]), ints(4), floats(-1, 3), axis=1, peer="ort")
    check_node("ReverseSequence", randn(5, 3, 4), ints([1, 5, 0]))
    check_node("TensorScatter", randn(2, 3, 5, 4), randn(2, 3, 2, 4), ints([4, 1]), mode="circular")


def test_settings_that_are_data_are_read_in_every_run():
    """The shapes stay the same, so nothing but the data tells the runs apart."""
    x = randn(4, 4)
    nodes = [node("Slice", "x start end", "part"), node("ReduceSum", "x start", "sums", keepdims=0)]
    model = make_model(nodes, {"x": x, "start": ints([0]), "end": ints([0])}, "part sums")
    session = mini_infer.InferenceSession(model.SerializeToString())
    for start in (0, 1, 0):
        part, sums = session.run(None, {"x": x, "start": ints([start]), "end": ints([start + 2])})
        assert_close(part, x[start : start + 2])
        assert_close(sums, x.sum(start))


def test_an_index_outside_the_data_is_refused():
    x = randn(3, 4)
    check_refusal("index 3 is outside an axis of size 3", "Gather", x, ints([0, 3]))
    check_refusal("index -5 is outside", "GatherElements", x, ints([[-5]]), axis=1)
    check_refusal("index 4 is outside", "GatherND", x, ints([[0, 4]]))
    check_refusal("index 9 is outside", "ScatterND", x, ints([[9]]), randn(1, 4))
    check_refusal("index 0 is outside", "Gather", randn(0, 4), ints([0]))
    check_refusal("index 4 is outside", "Compress", x, np.ones(5, bool), axis=1)
    check_refusal("does not fit a cache", "TensorScatter", x[None], x[None], ints([1]))
    check_refusal("length is 4", "ReverseSequence", x, ints([1, 2, 3, 4]))
