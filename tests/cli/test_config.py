"""Configs and label files: as people save them, and as they get them wrong."""

import shutil

import pytest
from support import ROOT, cli, cli_json

CONFIG = """\
model: lenet5.onnx
device: cpu
precision: fp32
inputs:
  input:
    image: samples/bag.png
    mean: [0.286]
    std: [0.353]
outputs:
  logits: {labels: classes.txt, top: 2, softmax: true}
"""


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "models/lenet5", tmp_path / "Mes modèles [2]")


def write(folder, text, encoding="utf-8"):
    (folder / "config.yaml").write_bytes(text.encode(encoding))
    return folder / "config.yaml"


def best(config, *flags):
    return cli_json("run", config, *flags)["runs"][0]["outputs"][0]["top"][0]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CONFIG.replace("\n", "\r\n"), "utf-8"),
        (CONFIG.replace("\n", "\r"), "utf-8"),
        (CONFIG, "utf-8-sig"),
        (CONFIG.replace("\n", "\r\n"), "utf-16"),
        (CONFIG.replace("cpu", "CPU").replace("fp32", "FP32").replace("true", "True"), "utf-8"),
        (f"---\n# A comment\n\n{CONFIG}threads:\n...\n", "utf-8"),
        (CONFIG.replace("[0.286]", "0.286").rstrip(), "utf-8"),
        (CONFIG.replace("bag.png", "ba?.png"), "utf-8"),
    ],
    ids=["crlf", "cr", "bom", "utf-16", "capitals", "markers", "scalar for a list", "glob"],
)
def test_a_config_as_people_save_it_reads_like_a_clean_one(folder, text, encoding):
    expected = best(write(folder, CONFIG))
    assert expected[0]["label"] == "bag"
    assert best(write(folder, text, encoding)) == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b" \r"),
        lambda text: text.rstrip(),
        lambda text: text + b"\n\n",
    ],
    ids=["bom and crlf", "spaces and cr", "no last newline", "empty lines at the end"],
)
def test_labels_as_people_save_them(folder, change):
    labels = folder / "classes.txt"
    clean = labels.read_bytes()
    labels.write_bytes(change(clean))
    top = best(write(folder, CONFIG), "--set", "outputs.logits.top=10")
    assert {item["index"]: item["label"] for item in top} == dict(
        enumerate(clean.decode().splitlines())
    )


def test_labels_of_another_model_are_refused(folder):
    (folder / "classes.txt").write_text("cat\ndog\n")
    message = cli("run", write(folder, CONFIG), status=1).stderr
    assert "classes.txt: has 2 labels" in message
    assert "10 classes" in message


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("precision", "precison", ":3: precison: unknown key. Did you mean 'precision'?"),
        ("mean", "maen", ":7: inputs.input.maen: unknown key. Did you mean 'mean'?"),
        ("fp32", "fp8", ":3: precision: expected one of fp32, tf32, fp16, bf16, not 'fp8'"),
        ("top: 2", "top: two", ":10: outputs.logits.top: expected a whole number"),
        ("[0.353]", '["0,353"]', ":8: inputs.input.std: expected a number"),
        ("[0.353]", "[0,353]", "`std` has 2 values, but the image has 1 channel"),
        ("    image", "\timage", "Indent with spaces"),
        ("device: cpu", "device: cpu\ndevice: cpu", ":3: device: is set twice"),
        ("device: cpu", "device: cpu\ndevices: [cpu]", "either `device` or `devices`"),
        ("device: cpu", "devices: []", ":2: devices: needs at least one"),
        ("device: cpu", "device: cuda:x", ":2: device: "),
        ("device: cpu", "seed: -1", ":2: seed: expected a whole number"),
        ("device: cpu", "memory_limit: lots", ":2: memory_limit: expected a size"),
        ("device: cpu", "dims: {batch: {opt: 8, max: 4}}", "above the max of 4"),
        ("device: cpu", "packs: [cpu_konv]", "no pack 'cpu_konv'"),
        ("model: lenet5.onnx\n", "", "names no model"),
        ("  input:", "  inptu:", "no input 'inptu'. Did you mean 'input'?"),
        ("logits:", "logit:", "no output 'logit'. Did you mean 'logits'?"),
        ("bag.png", "hat.png", "hat.png: no such file"),
        ("classes.txt", "names.txt", "names.txt: cannot be opened"),
        ("outputs:", "---\noutputs:", "more than one YAML document"),
    ],
)
def test_a_broken_config_names_its_fault(folder, old, new, expected):
    done = cli("run", write(folder, CONFIG.replace(old, new)), status=1)
    assert expected in done.stderr
    assert done.stdout == ""


def test_flags_override_the_file(folder):
    config = write(folder, CONFIG)
    top = best(config, "--input", folder / "samples/trouser.png", "--set", "outputs.logits.top=1")
    assert [item["label"] for item in top] == ["trouser"]
    assert cli_json("inspect", config, "--threads", 1)["threads"] == 1


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--precision", "fp8"], "--precision: precision: expected one of"),
        (["--set", "thread=2"], "Did you mean 'threads'?"),
        (["--set", "threads"], "expected KEY=VALUE"),
        (["--no-such-flag"], "--no-such-flag"),
    ],
)
def test_a_wrong_call_has_its_own_status(folder, flags, expected):
    assert expected in cli("run", write(folder, CONFIG), *flags, status=2).stderr
