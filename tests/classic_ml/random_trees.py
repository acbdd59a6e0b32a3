"""Seeded random forests, in both of ONNX's forms."""

import itertools

import numpy as np

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
FEATURES = 5

# Few enough that features often equal thresholds.
VALUES = np.float32([-np.inf, -2, -1e-45, -0.0, 0, 1e-45, 0.1, 1, 1 + 2**-23, 3, np.inf, np.nan])


def random_rows(random, count, dtype=np.float32):
    if np.dtype(dtype).kind == "i":
        return random.integers(-3, 4, [count, FEATURES]).astype(dtype)
    rows = random.choice(VALUES, [count, FEATURES]).astype(dtype)
    return np.where(random.random(rows.shape) < 0.2, np.nextafter(rows, dtype(9)), rows)


def trees_by_id(random, prefix, votes, trees=11, depth=6, modes=MODES):
    """The fields of the older operators. votes() gives a leaf's (target, weight) pairs."""
    nodes, weights = [], []

    def grow(tree, ids, levels):
        own, position = next(ids), len(nodes)
        nodes.append((tree, own, "LEAF", 0, 0.0, 0, 0, 0))
        if levels == 0 or (nodes[:-1] and random.random() < 0.15):
            weights.extend((tree, own, int(target), float(each)) for target, each in votes())
        else:
            test = f"BRANCH_{random.choice(modes)}", int(random.integers(FEATURES))
            children = grow(tree, ids, levels - 1), grow(tree, ids, levels - 1)
            missing = int(random.integers(2))
            nodes[position] = (tree, own, *test, float(random.choice(VALUES)), *children, missing)
        return own

    for tree in range(trees):
        grow(3 * tree, itertools.count(), depth)

    of_nodes = "treeids nodeids modes featureids values truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in [*of_nodes.split(), "missing_value_tracks_true"]]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*weights, strict=True)]
    return {name: list(column) for name, column in zip(names, columns, strict=True)}


def trees_by_position(random, targets, dtype, candidates, trees=9, depth=5):
    """The fields of TreeEnsemble, with sets of the candidates among its tests."""
    nodes, leaves = [], []

    def grow(levels):
        if levels == 0 or (levels < depth and random.random() < 0.15):
            leaves.append(int(random.integers(targets)))
            return len(leaves) - 1, 1
        position = len(nodes)
        nodes.append(None)
        nodes[position] = (*grow(levels - 1), *grow(levels - 1))
        return position, 0

    roots = [grow(depth)[0] for _ in range(trees)]
    modes = random.integers(7, size=len(nodes)).astype(np.uint8)
    members = [
        member
        for _ in range(np.sum(modes == 6))
        for member in [*random.choice(candidates, random.integers(1, 5)), np.nan]
    ]
    names = ["nodes_truenodeids", "nodes_trueleafs", "nodes_falsenodeids", "nodes_falseleafs"]
    return {
        **dict(zip(names, zip(*nodes, strict=True), strict=True)),
        "n_targets": targets,
        "tree_roots": roots,
        "nodes_modes": modes,
        "nodes_featureids": random.integers(FEATURES, size=len(nodes)).tolist(),
        "nodes_splits": random.choice(VALUES[:-1], len(nodes)).astype(dtype),
        "nodes_missing_value_tracks_true": random.integers(2, size=len(nodes)).tolist(),
        "membership_values": np.array(members, dtype) if members else None,
        "leaf_targetids": leaves,
        "leaf_weights": random.normal(size=len(leaves)).astype(dtype),
    }
