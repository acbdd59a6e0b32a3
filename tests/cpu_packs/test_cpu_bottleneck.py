"""A depthwise convolution with the pointwise ones around it runs as one step, band by band."""

import numpy as np
import pytest
from support import check, make_model, node, operators, randn


def block(random, expands, projects, residual=False, outputs="y"):
    narrow, wide = random.choice([1, 5, 16]), random.choice([7, 40, 144])
    kernel = random.choice([1, 2, 3, 5], 2).tolist()
    window = {"pads": [1] * 4} if residual else {"pads": random.integers(0, 4, 4).tolist()}
    if residual:
        kernel = [3, 3]
    else:
        window |= {key: random.integers(1, 4, 2).tolist() for key in ("strides", "dilations")}

    channels = int(narrow if expands else wide)
    nodes = [
        node("Conv", "x w1 b1", "a") if expands else node("Identity", "x", "a"),
        node("HardSwish" if expands else "Identity", "a", "b"),
        node("Conv", "b w2 b2", "c", group=int(wide), **window),
        node("Relu", "c", "d"),
        node("Conv", "d w3 b3", "e") if projects else node("Identity", "d", "e"),
        node("Add", "e x", "y") if residual else node("Identity", "e", "y"),
    ]
    constants = {"w1": randn(wide, narrow, 1, 1), "b1": randn(wide)}
    constants |= {"w2": randn(wide, 1, *kernel), "b2": randn(wide)}
    constants |= {"w3": randn(channels, wide, 1, 1), "b3": randn(channels)}
    sizes = [(1, 13, 15), (3, 29, 14), (1, 97, 131), (2, 61, 70)]
    shape = ["n", channels, *((61, 70) if residual else "hw")]
    sets = [{"x": randn(n, channels, *(shape[2:] if residual else size))} for n, *size in sizes]
    return make_model(nodes, {"x": shape}, outputs, constants=constants), sets


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "parts", [(True, True), (True, False), (False, True), (True, True, True)], ids=str
)
def test_awkward_windows_and_sizes(parts, seed):
    model, sets = block(np.random.default_rng(seed), *parts)
    assert [op for op in operators(model) if op != "Identity"] == ["Bottleneck"]
    check(model, sets, peer="ort", threads=1 + seed % 3)


def test_a_wide_image_that_is_wanted_is_kept():
    model, sets = block(np.random.default_rng(0), True, True, outputs="b d y")
    assert "Bottleneck" not in operators(model)
    check(model, sets, peer="ort")
