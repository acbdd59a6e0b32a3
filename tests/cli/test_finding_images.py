"""Which files a folder or a pattern stands for."""

import json
import os
import shutil
import subprocess

import pytest
from PIL import Image
from support import PREFIX, ROOT, cli, cli_json

LENET = ROOT / "models/lenet5/lenet5.onnx"
ALL = ["p/a.png", "p/b.JFIF", "p/link/e.png", "p/x [1]/c.png", "p/x [1]/y/d.webp"]


@pytest.fixture
def tree(tmp_path):
    for name in [*ALL[:2], *ALL[3:], "p/.hidden/f.png", "elsewhere/e.png", "outside.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (28, 28)).save(tmp_path / name)
    (tmp_path / "p/link").symlink_to("../elsewhere")
    return tmp_path


def found(tree, path):
    report = cli_json("run", LENET, "--input", path, cwd=tree)
    assert report["skipped"] == []
    return [image for run in report["runs"] for image in run["images"]]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("p", ALL),
        ("p/", ALL),
        ("p/*", ALL),
        ("p/**", ALL),
        ("p/**/*", ALL),
        ("p/**/*.png", [ALL[0], ALL[2], ALL[3]]),
        ("p/**.png", [ALL[0], ALL[2], ALL[3]]),
        ("p/*/*.png", [ALL[2], ALL[3]]),
        ("**/y/**/*.webp", [ALL[4]]),
        ("p/x [1]/*.png", [ALL[3]]),
        ("p/[ab].*", ALL[:2]),
    ],
)
def test_folders_and_patterns(tree, path, expected):
    assert found(tree, path) == expected
    assert found(tree, f"{tree}/{path}") == [f"{tree}/{image}" for image in expected]


def test_links_lead_to_each_folder_once(tree):
    for name, target in {"loop": ".", "up": "..", "again": "x [1]/y"}.items():
        (tree / "p" / name).symlink_to(target)
    assert found(tree, "p") == ALL
    assert "p/again (3 in all)" in cli("run", LENET, "--input", "p", cwd=tree).stderr


def test_an_unreadable_folder_is_named_and_skipped(tree):
    command = [PREFIX / "bin/mini-infer", "run", LENET, "--input", "p", "--json"]
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root reads every folder")
        command = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", *command]

    (tree / "p/x [1]").chmod(0)
    skipping = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    stopping = subprocess.run(
        [*command, "--set", "on_error=stop"], cwd=tree, capture_output=True, text=True
    )
    (tree / "p/x [1]").chmod(0o700)

    report = json.loads(skipping.stdout)
    assert [run["images"][0] for run in report["runs"]] == ALL[:3]
    assert [image["image"] for image in report["skipped"]] == ["p/x [1]"]
    assert stopping.returncode == 1
    assert "p/x [1]: cannot be opened: Permission denied" in stopping.stderr


def test_names_that_are_not_utf8_stay_apart(tmp_path):
    names = [b"caf\xe8.png", b"caf\xe9.png", "caf\ufffd.png".encode()]
    for name in names:
        Image.new("L", (28, 28)).save(tmp_path / os.fsdecode(name))

    assert [os.fsencode(image) for image in found(tmp_path, "*.png")] == names
    assert "caf\\xe9.png" in cli("run", LENET, "--input", ".", cwd=tmp_path).stdout

    cli("run", LENET, "--input", "*.png", cwd=tmp_path, outputs={"logits": {"file": "y.jsonl"}})
    lines = (tmp_path / "y.jsonl").read_text(encoding="utf-8").splitlines()
    assert [os.fsencode(json.loads(line)["image"]) for line in lines] == names
