"""acme_conv: a stranger's Conv, with a layout, packed weights, a workspace and tactics."""

import shutil

import numpy as np
import pytest
from pack_support import convolutions, example, steps
from support import check, cli_json, expected_outputs, inspect, make_model, node, randn

ACME = {"pack_dirs": [example("acme_conv")]}


def packs_of(plan):
    return {name: step["pack"] for step in plan for name in step["source_nodes"]}


def test_dropping_it_in_takes_over_conv_with_no_edit_to_the_config(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "model.onnx").write_bytes(convolutions(node("Relu", "a", "b")).SerializeToString())
    config = tmp_path / "config.yaml"
    config.write_text("model: model.onnx\npack_dirs: [plugins]\n")
    assert packs_of(steps(config))["first"] == "cpu_conv"

    shutil.copy(example("acme_conv") / "acme_conv.so", tmp_path / "plugins")
    assert packs_of(steps(config))["first"] == "acme_conv"

    packs = {pack["name"]: pack for pack in cli_json("packs", config)["packs"]}
    assert "Conv" in packs["cpu_conv"]["shadowed"]
    assert packs["acme_conv"]["shadowed"] == []


def test_its_layout_passes_from_one_of_its_steps_to_the_next():
    model = convolutions(node("Identity", "a", "b"))
    dims = {"batch": {"opt": 1}, "height": {"opt": 9}, "width": {"opt": 9}}
    plan = steps(model, dims=dims, **ACME)

    assert [step["op"] for step in plan] == ["AcmeConvert", "Conv", "Conv", "AcmeConvert"]
    assert [port["layout"] for port in plan[1]["inputs"]] == ["acme_c8", "packed", "packed"]
    assert plan[1]["tactic"] in ("one_pixel", "four_pixels")


def test_it_is_right_between_our_steps_at_changing_sizes():
    pool = node("MaxPool", "a", "b", kernel_shape=[2, 2])
    shapes = [(1, 3, 9, 9), (3, 3, 5, 14), (1, 3, 9, 9)]
    check(convolutions(pool), [{"x": randn(*shape)} for shape in shapes], peer="ort", **ACME)


@pytest.mark.parametrize("seed", range(8))
def test_random_shapes(seed):
    random = np.random.default_rng(seed)
    channels, filters, height, width = random.integers(4, 20, 4)
    x = randn(2, channels, height, width)
    weights = randn(filters, channels, *random.integers(1, 5, 2))
    window = {"strides": random.integers(1, 4, 2), "pads": random.integers(0, 3, 4)}
    conv = node("Conv", "x w", "y", **{key: value.tolist() for key, value in window.items()})
    check(make_model(conv, {"x": x}, constants={"w": weights}), {"x": x}, peer="ort", **ACME)


def test_what_it_declines_goes_to_the_next_pack():
    nodes = [
        node("Conv", "x w", "a", name="plain"),
        node("Conv", "a v", "y", name="split", group=2),
    ]
    constants = {"w": randn(4, 3, 3, 3), "v": randn(6, 2, 1, 1)}
    model = make_model(nodes, {"x": [1, 3, 8, 8]}, constants=constants)

    owners = packs_of(steps(model, **ACME))
    assert (owners["plain"], owners["split"]) == ("acme_conv", "cpu_conv")
    check(model, {"x": randn(1, 3, 8, 8)}, **ACME)


def test_nodes_that_share_weights_share_one_packed_copy():
    weights = randn(32, 32, 3, 3)
    nodes = [node("Conv", "x w", "a"), node("Conv", "a w", "y")]
    model = make_model(nodes, {"x": [1, 32, 8, 8]}, constants={"w": weights})
    assert weights.nbytes <= inspect(model, **ACME)["weight_bytes"] < 1.1 * weights.nbytes


def test_weights_as_a_field():
    x, weights = randn(2, 5, 8, 11), randn(9, 5, 3, 2)
    window = {"strides": [2, 1], "pads": [1, 0, 2, 1]}
    plain = make_model(node("Conv", "x w", "y", **window), {"x": x}, constants={"w": weights})
    baked = node("BakedConv", "x", "y", domain="acme", weights=weights, **window)

    model = make_model(baked, {"x": ["n", 5, "h", "w"]})
    check(model, {"x": x}, expected=expected_outputs(plain, [{"x": x}], "ort"), **ACME)
