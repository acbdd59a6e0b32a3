"""Fields, views, and what the user reads when no pack takes a node."""

import os
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from pack_support import findings, fixture, passed
from support import PREFIX, check, cli, make_model, node, randn, refusal

PACK = {"pack_dirs": [fixture("manners")]}


def pick(**fields):
    return make_model(node("Pick", "x", "y", domain="manners", **fields), {"x": [2, 3, 4, 5]})


def test_fields_of_any_number_type():
    x = randn(2, 3, 4, 5)
    check(pick(), {"x": x}, expected={"y": x[:, :, 0, 0] * 2 + 3}, **PACK)

    given = pick(row=3, column=4, scale=0.5, addends=[-7], spare=1)
    check(given, {"x": x}, expected={"y": x[:, :, 3, 4] / 2 - 7}, **PACK)


@pytest.mark.parametrize(
    ("field", "value"), [("row", 2**31), ("column", 256), ("addends", [2**40]), ("spare", -1)]
)
def test_an_integer_that_its_member_cannot_hold_is_refused(field, value):
    assert f"the field '{field}' cannot be" in refusal(pick(**{field: value}), **PACK)


def test_a_field_of_no_known_type_is_one_compiler_error():
    source = """
        #include "mini_infer/sdk/fields.h"
        void fields(mini_infer::sdk::Fields& field, const char*& name) { field("name", name); }
    """
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{PREFIX}/include", "-xc++", "-"]
    errors = subprocess.run(command, input=source, capture_output=True, text=True).stderr
    assert errors.count("error:") == 1
    assert "A field must be a number" in errors


def test_a_view_is_right_in_both_layouts():
    report = findings(fixture("manners") / "manners.so")
    assert "formats" in passed(report, "manners::Pick")


def test_a_view_checks_its_rank_and_its_indices():
    message = refusal(pick(row=4), {"x": randn(2, 3, 4, 5)}, **PACK)
    assert "in the pack manners: a view was given the index 4, outside [0, 4)" in message

    flat = make_model(node("Pick", "x", "y", domain="manners"), {"x": [2, 3]})
    assert "rank 2 was viewed with 4 axes" in refusal(flat, {"x": randn(2, 3)}, **PACK)


def test_a_declined_node_names_the_pack_and_its_reason():
    model = make_model(node("Scale", "x", "y", domain="manners", k=-3.0), {"x": [2]})
    message = refusal(model, **PACK)
    assert "the pack manners declines it: k must not be negative, as -3 is" in message
    assert "missing operators" not in message

    model = make_model(node("Scale", "x", "y", domain="manners"), {"x": (np.int32, [2])})
    assert "the pack manners has no format for these types" in refusal(model, **PACK)


@pytest.mark.parametrize(
    ("domain", "op", "version", "hint"),
    [
        ("custom", "Pick", 1, "the pack manners has Pick in the domain 'manners'"),
        ("manners", "pick", 1, "the pack manners has Pick in the domain 'manners'"),
        ("manners", "Pick", 3, "the pack manners has it in opsets 1 to 2"),
        ("manners", "Relu", 1, "the pack onnx_ops has Relu in the domain 'ai.onnx'"),
    ],
)
def test_a_near_miss_gets_a_hint(domain, op, version, hint):
    model = make_model(node(op, "x", "y", domain=domain), {"x": [2]})
    model.opset_import[1].version = version
    assert hint in refusal(model, **PACK)


def test_a_plan_file_outlives_a_copy_of_a_pack_without_a_build_id(tmp_path):
    original = fixture("manners") / "manners.so"
    assert b"build-id" not in subprocess.check_output(["readelf", "-SW", original])
    onnx.save(pick(), tmp_path / "model.onnx")
    cli("build", tmp_path / "model.onnx", "-o", tmp_path / "model.plan", **PACK)

    copy = shutil.copy(original, tmp_path)
    os.utime(copy, (1, 1))
    assert cli("inspect", tmp_path / "model.plan", pack_dirs=[tmp_path]).stderr == ""

    (tmp_path / "manners.so").write_bytes(
        original.read_bytes().replace(b"not be negative", b"NOT be negative")
    )
    assert "another build" in cli("inspect", tmp_path / "model.plan", pack_dirs=[tmp_path]).stderr
