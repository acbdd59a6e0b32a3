"""The shipped configs and C++ examples run, and say what they should."""

import json
import re
import subprocess

import pytest
from support import PACK_DIR, PREFIX, ROOT, cli, cli_json, has_gpu, needs_gpu

SAMPLE_LABELS = ["ankle_boot", "bag", "pullover", "sneaker", "trouser"]
SAMPLE_CLASSES = "classes 1 2 7 8 9"


def example(name, status=0):
    done = subprocess.run([PREFIX / "examples" / name], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_lenet5_config():
    lines = cli("run", "configs/lenet5.yaml", cwd=ROOT).stdout.splitlines()
    assert lines[0].endswith("sneaker.png")
    assert re.fullmatch(r" +\d+\.\d\d% +sneaker", lines[1])
    assert len(lines) == 4


def test_folder_config(tmp_path):
    results = tmp_path / "results.jsonl"
    cli("run", ROOT / "configs/lenet5_folder.yaml", **{"outputs.logits.file": results})
    rows = [json.loads(line) for line in results.read_text().splitlines()]
    assert [row["top"][0]["label"] for row in rows] == SAMPLE_LABELS


@needs_gpu
def test_cuda_config():
    (run,) = cli_json("run", ROOT / "configs/lenet5_cuda.yaml")["runs"]
    assert [top[0]["label"] for top in run["outputs"][0]["top"]] == SAMPLE_LABELS


@pytest.mark.skipif(has_gpu(), reason="this machine has a GPU")
def test_cuda_without_a_gpu_says_what_is_missing():
    is_built = (PACK_DIR / "cuda_backend.so").exists()
    cause = "driver|libcu" if is_built else "no loaded pack registers the device 'cuda'"
    assert re.search(cause, cli("run", ROOT / "configs/lenet5_cuda.yaml", status=1).stderr)
    assert re.search(cause, example("cuda_inference", status=1))


def test_inference():
    assert "sneaker.png: class 7" in example("inference")


@needs_gpu
def test_cuda_inference():
    text = example("cuda_inference")
    assert f"from host memory: {SAMPLE_CLASSES}" in text
    assert f"in device memory: {SAMPLE_CLASSES}, from 1 CUDA graph" in text


def test_optimization():
    text = example("optimization")
    plain, fused = map(int, re.findall(r"optimised: (\d+) steps", text))
    assert fused < plain
    assert float(text.split()[-1]) < 1e-4


def test_dynamic_batch():
    lines = example("dynamic_batch").splitlines()
    assert [int(re.search(r"\[(\d+), 10\]", line)[1]) for line in lines] == [1, 8, 3, 32, 100, 8]
    assert lines[0].endswith("classes 1")
    assert lines[4].endswith(SAMPLE_CLASSES)


def test_memory_report():
    rows = re.findall(r"^ *(\d+) +(\d+) +(\d+)", example("memory_report"), re.MULTILINE)
    assert len(rows) == 3
    assert all(0 < int(planned) < int(unplanned) for _, unplanned, planned in rows)
