"""Tree ensembles, against ONNX Runtime."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from random_trees import random_rows, trees_by_id, trees_by_position
from support.beside_ort import agree, assert_refused, assert_same, result, session, single
from support.compare import onnx_runtime

ML = {"domain": "ai.onnx.ml", "version": 3}
NEWEST = {"domain": "ai.onnx.ml", "version": 5}
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
ROW_COUNTS = [1, 7, 8, 9, 1001]


def agree_at_every_size(random, op, dtype=np.float32, tolerance=1e-5, **fields):
    model, _ = single(op, [random_rows(random, 1, dtype)], **fields)
    feeds = [{"x0": random_rows(random, count, dtype)} for count in ROW_COUNTS]
    agree(model, *feeds, tolerance=tolerance)


def some_targets(random, targets, low=-1.0, high=1.0):
    def votes():
        chosen = random.permutation(targets)[: random.integers(targets + 1)]
        return [(target, random.uniform(low, high)) for target in chosen]

    return votes


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_regressors_are_exact(random, dtype, targets, aggregate):
    trees = trees_by_id(random, "target", some_targets(random, targets), trees=11 // targets)
    agree_at_every_size(
        random, "TreeEnsembleRegressor", dtype, tolerance=0, n_targets=targets,
        aggregate_function=aggregate, base_values=random.normal(size=targets).tolist(),
        **trees, **ML,
    )  # fmt: skip


@pytest.mark.parametrize("targets", [1, 4])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms(random, targets, transform):
    trees = trees_by_id(random, "target", some_targets(random, targets, 0.1, 0.2), trees=2)
    agree_at_every_size(
        random, "TreeEnsembleRegressor", n_targets=targets, post_transform=transform, **trees, **ML
    )


def test_more_trees_than_one_row_descends_at_once(random):
    trees = trees_by_id(random, "target", lambda: [(0, random.normal())], trees=259, depth=2)
    agree_at_every_size(random, "TreeEnsembleRegressor", tolerance=0, n_targets=1, **trees, **ML)


def test_doubles_as_tensors(random):
    trees = trees_by_id(random, "target", lambda: [(0, random.normal())])
    thresholds = np.nextafter(trees.pop("nodes_values"), 9)
    weights = np.array(trees.pop("target_weights"))
    agree_at_every_size(
        random, "TreeEnsembleRegressor", np.float64, tolerance=0, n_targets=1,
        nodes_values_as_tensor=thresholds, target_weights_as_tensor=weights,
        base_values_as_tensor=np.array([0.1]), **trees, **ML,
    )  # fmt: skip


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int32])
@pytest.mark.parametrize("base_values", [None, [0.25, 0.0, -0.25, 0.0]])
@pytest.mark.parametrize(
    "labels", [{"classlabels_int64s": [9, 3, 5, 7]}, {"classlabels_strings": list("dbéa")}]
)
def test_many_classes_with_ties_and_classes_without_votes(random, dtype, base_values, labels):
    def votes():
        return [(random.integers(4), random.choice([-0.5, -0.25, 0, 0.25]))]

    agree_at_every_size(
        random, "TreeEnsembleClassifier", dtype, outputs=2, base_values=base_values,
        post_transform="SOFTMAX", **labels, **trees_by_id(random, "class", votes, trees=3), **ML,
    )  # fmt: skip


@pytest.mark.parametrize("classes", [[0], [1], [0, 1]], ids=str)
@pytest.mark.parametrize("weights", [[0, 0.125, 0.25], [-0.25, 0, 0.25]], ids=str)
@pytest.mark.parametrize("base_values", [None, [0.125], [0.125, -0.25]], ids=str)
@pytest.mark.parametrize("transform", TRANSFORMS[:3])
def test_two_classes(random, classes, weights, base_values, transform):
    trees = trees_by_id(
        random, "class", lambda: [(each, random.choice(weights)) for each in classes], trees=4
    )
    for labels in {"classlabels_int64s": [7, 5]}, {"classlabels_strings": ["no", "yes"]}:
        agree_at_every_size(
            random, "TreeEnsembleClassifier", outputs=2, base_values=base_values,
            post_transform=transform, **labels, **trees, **ML,
        )  # fmt: skip


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("aggregate", range(4))
def test_the_newest_form(random, dtype, targets, aggregate):
    trees = trees_by_position(random, targets, dtype, [0, 1, 2, 3])
    agree_at_every_size(
        random, "TreeEnsemble", dtype, aggregate_function=aggregate,
        **trees, **NEWEST,
    )  # fmt: skip


@pytest.mark.parametrize("code", range(5), ids=TRANSFORMS)
def test_transforms_have_the_numbers_that_onnx_gives_them(random, code):
    """ONNX Runtime takes SOFTMAX's number for LOGISTIC, and the other way round."""
    trees = trees_by_position(random, 3, np.float32, [1]) | NEWEST
    x = random_rows(random, 9)
    model, feed = single("TreeEnsemble", [x], post_transform=[0, 2, 1, 3, 4][code], **trees)
    expected = onnx_runtime(model).run(None, feed)
    assert_same(result("TreeEnsemble", x, post_transform=code, **trees), expected, 1e-4)


def test_float16_and_sets_of_any_numbers(random):
    """ONNX Runtime has neither."""
    x = (random.integers(-4, 4, [41, 5]) / 2).astype(np.float16)
    trees = trees_by_position(random, 2, np.float16, [-2, -1.5, 0.5, 1])
    model, feed = single("TreeEnsemble", [x], **trees, **NEWEST)
    assert_same(session(model).run(None, feed), ReferenceEvaluator(model).run(None, feed), 1e-2)


STUMP = {
    "n_targets": 1,
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [1.0, 2.0],
}


@pytest.mark.parametrize("features", [1, 2], ids=["one set", "no set"])
def test_a_long_chain_whose_branches_share_a_leaf(features):
    depth = 20_000
    x = np.float32([0, depth - 1, depth, 0.5, np.nan] * 2)[:, None].repeat(features, axis=1)
    (y,) = result(
        "TreeEnsembleRegressor", x, **ML,
        **STUMP | {
            "nodes_treeids": [0] * (depth + 2),
            "nodes_nodeids": range(depth + 2),
            "nodes_modes": ["BRANCH_EQ"] * depth + ["LEAF"] * 2,
            "nodes_featureids": [each % features for each in range(depth + 2)],
            "nodes_missing_value_tracks_true": [int(each == 7) for each in range(depth + 2)],
            "nodes_values": [float(each) for each in range(depth + 2)],
            "nodes_truenodeids": [depth + 1] * (depth + 2),
            "nodes_falsenodeids": range(1, depth + 3),
            "target_nodeids": [depth + 1, depth],
        },
    )  # fmt: skip
    assert y.ravel().tolist() == [1, 1, 2, 2, 1] * 2


@pytest.mark.parametrize(
    ("words", "change"),
    [
        ("cycle: node 0 of tree 0", {"nodes_truenodeids": [0, 0, 0]}),
        ("cycle", {"nodes_modes": ["BRANCH_LT", "LEAF", "BRANCH_LT"]}),
        ("nodes_falsenodeids names node 7 of tree 0", {"nodes_falsenodeids": [7, 0, 0]}),
        ("target_nodeids names node 1 of tree 4", {"target_treeids": [4, 0]}),
        ("two nodes with the id 1", {"nodes_nodeids": [0, 1, 1]}),
        ("nodes_values has 2 items, but must have 3", {"nodes_values": [0.0, 0.0]}),
        ("target_ids has 1 items", {"target_ids": [0]}),
        ("target_ids holds 1", {"target_ids": [0, 1]}),
        ("nodes_featureids holds -1", {"nodes_featureids": [-1, 0, 0]}),
        ("read feature 2, but the input has only 2", {"nodes_featureids": [2, 0, 0]}),
        ("nodes_modes is 'TWIG'", {"nodes_modes": ["TWIG", "LEAF", "LEAF"]}),
        ("base_values has 2 items", {"base_values": [1.0, 2.0]}),
        ("cannot both be given", {"nodes_values_as_tensor": np.zeros(3)}),
        ("n_targets is 0", {"n_targets": 0}),
        ("no trees", dict.fromkeys(STUMP) | {"n_targets": 1}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_malformed_trees(words, change):
    assert_refused(words, "TreeEnsembleRegressor", np.float32([[1, 2]]), **STUMP | change, **ML)


@pytest.mark.parametrize(
    ("words", "change"),
    [
        ("cycle: node 0", {"nodes_trueleafs": [0]}),
        ("nodes_falsenodeids holds 2", {"nodes_falsenodeids": [2]}),
        ("tree_roots holds 1", {"tree_roots": [1]}),
        ("leaf_targetids holds 1", {"leaf_targetids": [0, 1]}),
        ("nodes_splits has 2 items", {"nodes_splits": np.float32([0, 0])}),
        ("nodes_modes holds 7", {"nodes_modes": np.uint8([7])}),
        ("fewer sets", {"nodes_modes": np.uint8([6])}),
        ("aggregate_function holds 4", {"aggregate_function": 4}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_malformed_trees_in_the_newest_form(words, change):
    stump = dict(
        n_targets=1, tree_roots=[0], nodes_modes=np.uint8([0]), nodes_splits=np.float32([0]),
        nodes_featureids=[0], nodes_truenodeids=[0], nodes_falsenodeids=[1], nodes_trueleafs=[1],
        nodes_falseleafs=[1], leaf_targetids=[0, 0], leaf_weights=np.float32([1, 2]),
    )  # fmt: skip
    assert_refused(words, "TreeEnsemble", np.float32([[1]]), **stump | change, **NEWEST)
