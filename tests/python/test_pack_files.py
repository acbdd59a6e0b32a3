"""Packs in Python as packs: rewrites, the command, plan files, and their files."""

import re
import sys

import numpy as np
import onnx
import pytest
from python_packs import custom, session_of, write_pack
from support import ROOT, assert_close, cli, cli_json, make_model, node, operators, randn, run

import mini_infer

SIGNALS = ROOT / "examples/packs/in_python"

SCALING = """
    @operator("acme", "Op")
    def scale(x):
        return x * {}
"""


@pytest.fixture(autouse=True)
def _python_for_the_command(monkeypatch):
    monkeypatch.setenv("MINI_INFER_PYTHON", sys.executable)


def snake(last="x square"):
    nodes = [node("Sin", "x", "sine"), node("Mul", "sine sine", "square"), node("Add", last, "y")]
    return make_model(nodes, {"x": ["n", 5]})


def test_a_rewrite_finds_its_pattern():
    x = randn(3, 5)
    assert operators(snake(), pack_dirs=[SIGNALS]) == ["Snake"]
    assert_close(run(snake(), {"x": x}, pack_dirs=[SIGNALS])["y"], x + np.sin(x) ** 2)
    assert "Snake" not in operators(snake("sine square"), pack_dirs=[SIGNALS])


def test_the_manuals_operator_and_rewrite_agree(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python-packs.md").read_text(), re.S)
    pack = write_pack("\n".join(each for each in blocks if "torch" not in each), tmp_path)
    checks = cli_json("check", pack)["checks"]
    assert any(each["check"] == "edges" and each["outcome"] == "passed" for each in checks)


def test_a_rewrite_can_leave_no_python_in_the_plan(tmp_path):
    source = """
        @operator("acme", "Op", infer=lambda x: [x.shape[0] * x.shape[1]])
        def unused(x, *, by=2):
            raise NotImplementedError

        @rewrite("acme", "Op", phase="simplify")
        def spell_out(node, build):
            (x,) = node.inputs
            return build.op("Reshape", build.op("Mul", x, node.field("by")), node.outputs[0].shape)
    """
    x = randn(3, 5)
    session = session_of(source, tmp_path, custom({"x": ["a", "b"]}, by=3))
    assert_close(session.run(None, {"x": x})[0], 3 * x.ravel())


def test_check_tries_all_of_the_example():
    checks = cli_json("check", SIGNALS / "signals.pack.py")["checks"]
    passed = {(each["subject"], each["check"]) for each in checks if each["outcome"] == "passed"}
    assert {(f"signals::{op}", "guards") for op in ("Frames", "Smooth", "Snake")} <= passed
    assert ("the rewrite recognise_snake at Add", "edges") in passed


def test_check_finds_an_output_that_is_only_partly_written(tmp_path):
    source = """
        @operator("acme", "Op")
        def forgetful(x, *, out):
            out.flat[1:] = x.flat[1:]
    """
    checks = cli_json("check", write_pack(source, tmp_path), status=1)["checks"]
    assert "unwritten" in {each["check"] for each in checks if each["outcome"] == "failed"}


def test_profile_and_plan_files(tmp_path):
    model, plan = tmp_path / "model.onnx", tmp_path / "model.plan"
    onnx.save(custom({"x": [4]}, name="the_node"), model)
    write_pack(SCALING.format(2), tmp_path)
    assert "the_node" in cli("profile", model, pack_dirs=[tmp_path]).stdout

    cli("build", model, "-o", plan, pack_dirs=[tmp_path])
    x = randn(4)
    session = mini_infer.InferenceSession(plan, pack_dirs=[tmp_path])
    assert_close(session.run(None, {"x": x})[0], 2 * x)

    write_pack(SCALING.format(3), tmp_path)
    assert "another build" in cli("inspect", plan, pack_dirs=[tmp_path]).stderr


def test_a_session_keeps_its_version_of_a_file(tmp_path):
    sessions = [session_of(SCALING.format(k), tmp_path, custom({"x": [1]})) for k in (2, 3, 2)]
    assert [each.run(None, {"x": [1]})[0][0] for each in sessions] == [2, 3, 2]


@pytest.mark.parametrize("mistake", ["import no_such_module", "def broken("])
def test_a_file_that_does_not_load_says_why_and_spares_other_models(tmp_path, mistake):
    with pytest.raises(mini_infer.Error, match=mistake.split()[1].rstrip("(")):
        session_of(mistake, tmp_path, custom({"x": [1]}))

    session = session_of(mistake, tmp_path, make_model(node("Neg", "x", "y"), {"x": [1]}))
    assert session.run(None, {"x": [1]})[0][0] == -1
