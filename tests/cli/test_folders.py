"""Whole folders of images: batches, bad files, replicas, progress, and resuming."""

import json
import os
import pty
import shutil
import subprocess
import time

import numpy as np
import onnx
import pytest
from PIL import Image
from support import PREFIX, ROOT, cli, cli_json, make_model, needs_gpu, node

LABELS = ["ankle_boot", "bag", "sneaker", "trouser"]
TOY = {"pack_dirs": PREFIX / "examples/packs/toy_device"}


class Job:
    def __init__(self, folder, count):
        self.photos, self.results = folder / "photos", folder / "results.jsonl"
        self.photos.mkdir()
        self.expected = {}
        for index, name in enumerate((LABELS * count)[:count]):
            path = self.photos / f'{index:05} "é".png'
            shutil.copy(ROOT / f"models/lenet5/samples/{name}.png", path)
            self.expected[str(path)] = name

        self.arguments = ["run", ROOT / "configs/lenet5_folder.yaml", "--input", self.photos]
        self.arguments += ["--set", f"outputs.logits.file={self.results}", "--set", "batch=4"]

    def run(self, **settings):
        return cli(*self.arguments, **settings)

    def start(self, **streams):
        return subprocess.Popen([PREFIX / "bin/mini-infer", *self.arguments], **streams)

    def spoil(self, index):
        path = sorted(self.photos.iterdir())[index]
        path.write_bytes(path.read_bytes()[:60])
        self.expected[str(path)] = None
        return path

    def check(self):
        rows = [json.loads(line) for line in self.results.read_text().splitlines()]
        found = [(row["image"], None if "error" in row else row["top"][0]["label"]) for row in rows]
        assert found == sorted(self.expected.items())

    def drafts(self):
        return list(self.results.parent.glob("*.part"))


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path, 30)


def test_a_bad_file_is_reported_and_has_its_line(job):
    bad = [job.spoil(index) for index in (0, 9, 10, 29)]
    done = job.run()
    job.check()
    assert all(f"skipped {path}: is truncated" in done.stderr for path in bad)
    assert "4 of 30 images were skipped" in done.stderr
    assert done.stdout == f"Wrote logits to {job.results}\n"
    assert job.drafts() == []


def test_subfolders_count_and_other_files_do_not(job):
    (job.photos / "more").mkdir()
    job.expected[shutil.copy(ROOT / "models/lenet5/samples/bag.png", job.photos / "more")] = "bag"
    (job.photos / "notes.txt").touch()
    (job.photos / "._00001.png").touch()
    assert "notes.txt (1 in all)" in job.run().stderr
    job.check()


def test_nothing_readable_is_a_failure_and_keeps_the_earlier_file(job):
    job.results.write_text("earlier\n")
    for index in range(30):
        job.spoil(index)
    assert "none of the 30 images" in job.run(status=1).stderr
    assert job.results.read_text() == "earlier\n"


def stop_at(job, index):
    bad = job.spoil(index)
    assert str(bad) in job.run(on_error="stop", status=1).stderr
    assert not job.results.exists()


def test_a_stopped_run_resumes_even_from_half_a_line(job):
    stop_at(job, 25)
    (draft,) = job.drafts()
    lines = draft.read_bytes().count(b"\n")
    draft.write_bytes(draft.read_bytes()[:-1])

    assert f"resuming after {lines - 1} of 30" in job.run().stderr
    job.check()


def test_an_image_that_has_changed_is_classified_again(job):
    stop_at(job, 25)
    changed = sorted(job.photos.iterdir())[6]
    shutil.copy(ROOT / "models/lenet5/samples/bag.png", changed)
    os.utime(changed, (time.time() + 1,) * 2)
    job.expected[str(changed)] = "bag"

    assert "resuming after 6 of 30" in job.run().stderr
    job.check()


def test_other_settings_start_afresh(job):
    stop_at(job, 25)
    assert "resuming" not in job.run(**{"inputs.input.mean": 0.28}).stderr
    job.check()


def test_a_killed_run_resumes_with_no_line_lost_or_doubled(tmp_path):
    job = Job(tmp_path, 2000)

    # Its warnings fill the pipe, which nobody reads, so it cannot finish first.
    for path in sorted(job.photos.iterdir())[1000:]:
        path.write_bytes(b"no image")
        job.expected[str(path)] = None
    job.arguments += ["--set", "batch=1"]
    for path in list(job.expected)[1000::2]:
        shutil.copy(ROOT / "models/lenet5/samples/bag.png", path)
        job.expected[path] = "bag"

    with job.start(stderr=subprocess.PIPE, pipesize=4096) as process:
        assert b"skipped" in process.stderr.readline()
        assert "another run is writing it" in job.run(status=1).stderr
        process.kill()

    assert "resuming after 1" in job.run().stderr
    job.check()


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(job):
    ours, theirs = pty.openpty()
    assert job.start(stderr=theirs, stdout=subprocess.DEVNULL).wait() == 0
    drawn = os.read(ours, 10_000)
    assert b"] 16/30 " in drawn
    assert drawn.endswith(b"\r\x1b[K")
    assert job.run().stderr == ""


@pytest.mark.parametrize(
    "devices",
    [
        ["toy:0", "toy:1", "toy:2"],
        ["cpu", "toy:3"],
        pytest.param(["cuda:0", "cuda:0"], marks=needs_gpu, id="cuda"),
    ],
)
def test_replicas_share_the_work_and_keep_the_order(tmp_path, devices):
    job = Job(tmp_path, 400)
    report = cli_json(*job.arguments, devices=devices, **TOY)
    job.check()
    assert {run["device"] for run in report["runs"]} == set(devices)


@pytest.mark.parametrize("batch", [3, "batch"])
def test_arrays_and_lines_hold_a_row_for_each_image(tmp_path, batch):
    nodes = [node("Neg", "x", "array"), node("Flatten", "x", "lines")]
    onnx.save(make_model(nodes, {"x": [batch, 1, 2, 2]}, "array lines"), tmp_path / "model.onnx")
    pixels = np.arange(28, dtype=np.uint8).reshape(7, 1, 2, 2)
    for index, image in enumerate(pixels):
        Image.fromarray(image[0]).save(tmp_path / f"{index}.png")

    files = {"array": {"file": "y.npy"}, "lines": {"file": "y.jsonl"}}
    inputs = {"x": {"image": "*.png", "scale": 1}}
    cli("run", "model.onnx", cwd=tmp_path, inputs=inputs, outputs=files, batch=3)

    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), -pixels.astype(np.float32))
    assert [json.loads(line) for line in (tmp_path / "y.jsonl").read_text().splitlines()] == [
        {"image": f"{index}.png", "shape": [4], "values": image.ravel().tolist()}
        for index, image in enumerate(pixels)
    ]
