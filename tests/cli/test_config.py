"""Configs: as people save them, and as they get them wrong."""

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
    "text",
    [
        "x-image: &image {mean: 0.286, std: 9}\n" + CONFIG.replace("mean: [0.286]", "<<: *image"),
        "shared:\n  a: &a {mean: 0.286}\n  b: &b {mean: 7, std: 0.353}\n"
        + CONFIG.replace("mean: [0.286]\n    std: [0.353]", "<<: [*a, *b]"),
        "one: &one {top: 2}\ntwo: &two {<<: *one, softmax: true}\n"
        + CONFIG.replace("top: 2, softmax: true", "<<: *two"),
        "base: &base\n  model: lenet5.onnx\n  precision: bf16\n"
        + CONFIG.replace("model: lenet5.onnx", "<<: *base"),
    ],
    ids=["own keys win", "earlier maps win", "nested", "top level"],
)
def test_merge_keys(folder, text):
    assert best(write(folder, text)) == best(write(folder, CONFIG))


def test_merges_cannot_take_forever(folder):
    text = "x0: &x0 {}\n"
    for level in range(1, 12):
        text += f"x{level}: &x{level} {{<<: [{', '.join([f'*x{level - 1}'] * 9)}]}}\n"
    assert "more than 4096" in cli("run", write(folder, text + "<<: *x11"), status=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("precision", "precison", ":3: precison: unknown key. Did you mean 'precision'?"),
        ("mean", "maen", ":7: inputs.input.maen: unknown key. Did you mean 'mean'?"),
        ("fp32", "fp8", ":3: precision: expected one of fp32, tf32, fp16, bf16, not 'fp8'"),
        ("top: 2", "top: two", ":10: outputs.logits.top: expected a whole number"),
        ("[0.353]", '["0,353"]', ":8: inputs.input.std: expected a number"),
        ("[0.353]", "[0,353]", "`std` has 2 values, but the image has 1 channel"),
        ("model: ", "model:\u00a0", "no-break spaces"),
        ("    image", "\timage", "Indent with spaces"),
        ("device: cpu", "device: cpu\ndevice: cpu", ":3: device: is set twice"),
        ("device: cpu", "device: cpu\ndevices: [cpu]", "either `device` or `devices`"),
        ("device: cpu", "devices: []", ":2: devices: needs at least one"),
        ("device: cpu", "device: cuda:x", ":2: device: "),
        ("device: cpu", "<<: cpu", ":2: `<<` takes a map"),
        ("device: cpu", "nodes: &self {<<: *self}", "merges a map into itself"),
        ("device: cpu", "x: &x {thread: 1}\n<<: *x", ":2: thread: unknown key"),
        ("device: cpu", "devise: &typo cpu", "Did you mean 'device'?"),
        ("device: cpu", "extra: {a: 1}", ":2: extra: unknown key"),
        ("device: cpu", "state: {hn: [h]}", ":2: state.hn: expected one value"),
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
