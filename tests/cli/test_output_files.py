"""Writing results loses nothing, and printing names harms no terminal."""

import json
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from support import PREFIX, ROOT, cli, cli_json, make_model, node, randn
from support.models import write_tensors

CONFIG = """\
model: m.onnx
inputs: {input: photos}
outputs: {logits: {labels: classes.txt}}
"""


@pytest.fixture
def folder(tmp_path):
    lenet = ROOT / "models/lenet5"
    model = onnx.load(lenet / "lenet5.onnx")
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    shutil.copytree(lenet / "samples", tmp_path / "photos")
    shutil.copy(lenet / "classes.txt", tmp_path)
    (tmp_path / "c.yaml").write_text(CONFIG)
    np.save(tmp_path / "logits.npy", randn(1, 1, 28, 28))
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(folder, *arguments):
    before = contents(folder)
    assert "which is an input" in cli(*arguments, cwd=folder, status=2).stderr
    assert contents(folder) == before


@pytest.mark.parametrize("victim", ["m.onnx", "m.data", "c.yaml", "classes.txt", "photos/bag.png"])
def test_no_output_replaces_an_input(folder, victim):
    (folder / "soft.jsonl").symlink_to(victim)
    (folder / "hard.npy").hardlink_to(folder / victim)
    (folder / "here").symlink_to(".")

    for path in (victim, f"here/{victim}", f"new/../{victim}", "new/../soft.jsonl"):
        assert_refused(folder, "build", "c.yaml", "-o", path)
    for path in ("soft.jsonl", "hard.npy"):
        assert_refused(folder, "run", "c.yaml", "--set", f"outputs.logits.file={path}")
    for flag in ("--html", "--trace"):
        assert_refused(folder, "profile", "c.yaml", flag, victim)


@pytest.mark.parametrize("command", ["run", "bench"])
def test_an_output_folder_replaces_no_input(folder, command):
    assert_refused(folder, command, "m.onnx", "--input", "logits.npy", "--output-dir", ".")


def test_input_sets_and_packs_are_inputs_too(folder):
    write_tensors(folder / "set", "input", {"input": randn(1, 1, 28, 28)})
    (folder / "y.npy").symlink_to("set/input_0.pb")
    assert_refused(folder, "run", "m.onnx", "--input-set", "set", "--set=outputs.logits.file=y.npy")

    shutil.copy(PREFIX / "lib/mini_infer/packs/cpu_conv.so", folder)
    assert_refused(folder, "build", "m.onnx", "--pack-dir", ".", "-o", "cpu_conv.so")


def test_two_outputs_cannot_share_a_file_by_a_link(tmp_path):
    model = make_model([node("Neg", "x", "a"), node("Abs", "x", "b")], {"x": [1]}, "a b")
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", randn(1))
    (tmp_path / "b.npy").symlink_to("a.npy")
    done = cli("run", "m.onnx", "--input", "x.npy", "--output-dir", ".", cwd=tmp_path, status=1)
    assert "two outputs name this file" in done.stderr


def write(folder, name):
    if name.endswith(".plan"):
        cli("build", "c.yaml", "-o", name, cwd=folder)
    else:
        cli("run", "c.yaml", "--set", f"outputs.logits.file={name}", cwd=folder)


@pytest.mark.parametrize("name", ["y.jsonl", "y.npy", "y.plan"])
def test_a_rewritten_file_keeps_its_mode_and_its_links(folder, name):
    target = folder / "elsewhere" / "target"
    target.parent.mkdir()
    (folder / name).symlink_to("elsewhere/target")
    write(folder, name)
    size = target.stat().st_size

    for mode in (0o600, 0o664):
        target.write_text("stale")
        target.chmod(mode)
        write(folder, name)
        assert (folder / name).is_symlink()
        assert (target.stat().st_mode & 0o777, target.stat().st_size) == (mode, size)
    assert list(target.parent.iterdir()) == [target]


def test_softmax_reaches_every_file(folder):
    cli("run", "c.yaml", "--output-dir", "raw", cwd=folder)
    logits = np.load(folder / "raw/logits.npy").astype(np.float64)
    expected = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)

    output = {"softmax": True, "file": "y.npy"}
    cli("run", "c.yaml", "--output-dir", "out", cwd=folder, outputs={"logits": output})
    for path in ("y.npy", "out/logits.npy"):
        np.testing.assert_allclose(np.load(folder / path), expected, rtol=1e-6)


@pytest.mark.parametrize(("closed", "status"), [("2>&-", 0), ("<&- 2>&-", 0), (">&-", 1)])
def test_closed_streams_leave_the_results_clean(folder, closed, status):
    (folder / "photos/bad.png").touch()
    script = f'"$0" run c.yaml --set outputs.logits.file=y.jsonl {closed}'
    done = subprocess.run(["sh", "-c", script, PREFIX / "bin/mini-infer"], cwd=folder)
    assert done.returncode == status

    images = [json.loads(line)["image"] for line in (folder / "y.jsonl").read_text().splitlines()]
    assert images == sorted(f"photos/{path.name}" for path in folder.glob("photos/*.png"))


def test_no_name_reaches_the_terminal_as_a_command(tmp_path):
    name = "a\x1b]0;title\x07\x9b2J\x7f\r\u202eb"
    model = make_model(node("Neg", [name], [name + "y"]), {name: [1, 1, 2, 2]})
    model.graph.node[0].name = name
    onnx.save(model, tmp_path / "m.onnx")
    model.graph.node[0].op_type = name
    onnx.save(model, tmp_path / "unknown.onnx")
    (tmp_path / "p").mkdir()
    shutil.copy(ROOT / "models/lenet5/samples/bag.png", tmp_path / f"p/{name}.png")
    (tmp_path / f"p/{name}.jpg").touch()
    (tmp_path / f"p/{name}.txt").touch()

    calls = [
        ["run", "m.onnx", "--input", "p"],
        ["run", "m.onnx"],
        ["run", name],
        ["run", name, name],
    ]
    calls += [["inspect", "m.onnx"], ["inspect", "unknown.onnx"], ["verify", name], ["check", name]]
    calls += [["profile", "m.onnx", "--runs", "1"], ["compare", "m.onnx"]]
    for call in calls:
        for form in ([], ["--json"]):
            command = [PREFIX / "bin/mini-infer", *call, *form]
            done = subprocess.run(command, cwd=tmp_path, capture_output=True)
            printed = (done.stdout + done.stderr).decode()
            assert "title" in printed, call
            assert not re.search("[\0-\t\v-\x1f\x7f-\x9f\u202e]", printed), call

    assert cli_json("inspect", tmp_path / "m.onnx")["inputs"][0]["name"] == name
