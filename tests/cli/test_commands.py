"""verify, bench, inspect and packs, and where run puts its results."""

import re

import numpy as np
import onnx
import pytest
from support import PREFIX, ROOT, cli, cli_json, make_model, node, randn, verify, write_case

LENET = ROOT / "models/lenet5/lenet5.onnx"


def test_version_prefix_and_help():
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", cli("--version").stdout)
    assert cli("--prefix").stdout == f"{PREFIX}\n"
    assert "inspect" in cli(status=2).stderr


def test_verify_tells_a_right_answer_from_a_wrong_one(tmp_path):
    model = make_model(node("Neg", "x", "y"), {"x": ["n"]})
    first, second = randn(3), randn(7)
    right = [({"x": x}, {"y": -x}) for x in (first, second)]
    wrong = [right[0], ({"x": second}, {"y": -second * np.float32(1.001)})]
    folders = [
        write_case(tmp_path / "right", model, right),
        write_case(tmp_path / "wrong", model, wrong),
    ]

    good, bad, absent = verify(*folders, tmp_path / "absent", status=1)["cases"]
    assert good["passed"]
    assert len(good["sets"]) == 2
    assert "test_data_set_1: output 'y': the relative error is 0.000999" in bad["problem"]
    assert "absent" in absent["problem"]
    assert cli("verify", folders[1], "--tolerance", 0.01).stdout.startswith("ok")


def test_verify_takes_the_model_that_is_set(tmp_path):
    x = randn(3)
    models = {name: make_model(node(name, "x", "y"), {"x": [3]}) for name in ("Neg", "Exp")}
    folder = write_case(tmp_path / "case", models["Neg"], [({"x": x}, {"y": -x})])

    for name, status in (("Neg", 0), ("Exp", 1)):
        onnx.save(models[name], tmp_path / "other.onnx")
        cli("build", tmp_path / "other.onnx", "-o", tmp_path / "other.plan", optimize=False)
        for other in ("other.onnx", "other.plan"):
            done = cli("verify", folder, model=tmp_path / other, status=status)
            assert "warning" not in done.stderr

    assert "absent.plan" in cli("verify", folder, model="absent.plan", status=1).stdout
    assert (
        "no use for `inputs`" in cli("verify", folder, "--set", "inputs.x=a.npy", status=2).stderr
    )
    assert "nowhere" in cli("verify", folder, devices=["cpu", "nowhere"], status=1).stdout


def test_bench_measures_each_case(tmp_path):
    flags = ["--dims", "batch=1", "--dims", "batch=8", "--runs", 4, "--streams", 2]
    report = cli_json("bench", LENET, *flags, "--output-dir", tmp_path)
    assert [case["dims"] for case in report["cases"]] == [{"batch": 1}, {"batch": 8}]
    assert np.load(tmp_path / "1/logits.npy").shape == (8, 10)
    assert report["peak_rss_bytes"] > 0
    for case in report["cases"]:
        assert case["runs"] == 8
        assert 0 < case["latency_ms"]["min"] <= case["latency_ms"]["p99"]

    assert "p50" in cli("bench", LENET, "--runs", 1).stdout
    assert "Did you mean 'batch'?" in cli("bench", LENET, "--dims", "bach=2", status=2).stderr
    for size in ("", "-1", "2x", 2**64):
        assert "NAME=SIZE" in cli("bench", LENET, "--dims", f"batch={size}", status=2).stderr


def test_inspect_shows_where_each_step_came_from():
    report = cli_json("inspect", LENET)
    assert report["inputs"][0]["shape"] == ["batch", 1, 28, 28]
    assert report["outputs"] == [{"name": "logits", "dtype": "float32", "shape": ["batch", 10]}]

    sources = {name for step in report["steps"] for name in step["source_nodes"]}
    heavy = {item.name for item in onnx.load(LENET).graph.node if item.op_type in ("Conv", "Gemm")}
    assert heavy <= sources
    assert "cpu_conv" in cli("inspect", LENET).stdout


def test_packs_lists_what_each_registers():
    packs = {pack["name"]: pack for pack in cli_json("packs")["packs"]}
    assert "Conv" in packs["onnx_ops"]["schemas"]
    assert "Conv" in packs["cpu_conv"]["plugins"]
    assert "Folders searched" in cli("packs").stdout


def test_packs_tries_each_device():
    toy = ["--pack-dir", PREFIX / "examples/packs/toy_device"]
    devices = {device["type"]: device for device in cli_json("packs", *toy)["devices"]}
    assert devices["cpu"]["problem"] == devices["toy"]["problem"] == ""
    assert f"Device toy\n  {devices['toy']['description']}\n" in cli("packs", *toy).stdout


@pytest.mark.parametrize("name", ["../escaped", "a/b", "\x1b[2Jclear"])
def test_an_outputs_name_is_only_text(tmp_path, name):
    onnx.save(make_model(node("Neg", ["x"], [name]), {"x": [2]}), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    flags = ["--input", tmp_path / "x.npy", "--output-dir", tmp_path / "out"]

    assert "\x1b" not in cli("run", tmp_path / "model.onnx", *flags).stdout
    (written,) = (tmp_path / "out").iterdir()
    np.testing.assert_array_equal(np.load(written), [-1, -2])
