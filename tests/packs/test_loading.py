"""Versions, domains, failures, and what may make the host load a library."""

import shutil

import onnx
import pytest
from pack_support import example, fixture
from support import check, cli, cli_json, make_model, node, randn, refusal


def bump(domain="north", version=1):
    model = make_model(node("Bump", "x", "y", domain=domain), {"x": [3]})
    model.opset_import[1].version = version
    return model


def listed(folder):
    return {pack["name"]: pack for pack in cli_json("packs", "--pack-dir", folder)["packs"]}


@pytest.mark.parametrize(("version", "step"), [(1, 1), (2, 10), (5, 10)])
def test_versions_of_one_operator_live_side_by_side(version, step):
    x = randn(3)
    check(
        bump(version=version), {"x": x}, expected={"y": x + step}, pack_dirs=[fixture("quirk_none")]
    )


def test_a_version_that_no_pack_has_is_missing():
    assert "north::Bump (opset 6" in refusal(bump(version=6), pack_dirs=[fixture("quirk_none")])


def test_one_name_lives_in_two_domains():
    nodes = [node("Bump", "x", "a", domain="north"), node("Bump", "a", "y", domain="south")]
    x = randn(3)
    model = make_model(nodes, {"x": x})
    check(model, {"x": x}, expected={"y": x + 101}, pack_dirs=[fixture("quirk_none")])


@pytest.mark.parametrize("pack", ["quirk_older", "quirk_newer"])
def test_a_pack_with_shorter_or_longer_structs_runs(pack):
    x = randn(3)
    check(bump(), {"x": x}, expected={"y": x + 1}, pack_dirs=[fixture(pack)])


def test_a_pack_says_which_extension_it_misses():
    pack = listed(fixture("quirk_needs_extension"))["quirk_needs_extension"]
    assert "version 99 of mini_infer.weights" in pack["problem"]


def test_a_failed_registration_leaves_nothing_behind():
    message = refusal(bump(), pack_dirs=[fixture("quirk_fails_late")])
    assert "no pack defines it" in message
    assert "the licence has expired" in message
    assert listed(fixture("quirk_fails_late"))["quirk_fails_late"]["schemas"] == []


@pytest.mark.parametrize(
    ("op", "cause"), [("Throws", "the widget is stuck"), ("ThrowsANumber", "an unknown type")]
)
def test_an_exception_arrives_with_the_pack_and_the_node(op, cause):
    model = make_model(node(op, "x", "y", name="unlucky", domain="faulty"), {"x": [3]})
    message = refusal(model, {"x": randn(3)}, pack_dirs=[fixture("faulty")])
    assert all(part in message for part in (cause, "'unlucky'", "the pack faulty"))


def test_an_error_from_c_arrives_with_the_pack_and_the_node():
    shrink = node("HardShrink", "x", "y", name="unlucky", domain="custom", **{"lambda": -1.0})
    message = refusal(make_model(shrink, {"x": [3]}), pack_dirs=[example("plain_c")])
    assert all(part in message for part in ("negative", "'unlucky'", "the pack custom_hard_shrink"))


@pytest.fixture
def trap(tmp_path):
    """A pack that kills any process that loads it."""
    return shutil.copy(fixture("quirk_crashes_on_load") / "quirk_crashes_on_load.so", tmp_path)


@pytest.mark.parametrize("path", ["", ":", "/nowhere:"])
def test_the_working_directory_is_searched_only_when_asked(tmp_path, trap, path):
    cli("packs", cwd=tmp_path, env={"MINI_INFER_PACK_PATH": path})
    cli("packs", "--pack-dir", ".", cwd=tmp_path, status=-11)


def test_a_model_cannot_make_the_host_load_a_library(tmp_path, trap):
    for name in (str(trap), "quirk_crashes_on_load", "./quirk_crashes_on_load.so"):
        model = bump(domain=name)
        onnx.helper.set_model_props(model, {"pack_dirs": str(tmp_path), "packs": name})
        onnx.save(model, tmp_path / "model.onnx")
        assert "missing operators" in cli("inspect", "model.onnx", cwd=tmp_path, status=1).stderr


def test_check_loads_nothing_else_from_the_packs_folder(tmp_path, trap):
    shutil.copy(fixture("quirk_none") / "quirk_none.so", tmp_path)
    assert "ok    north::Bump" in cli("check", "quirk_none.so", cwd=tmp_path).stdout
