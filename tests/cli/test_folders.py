"""Whole folders of images: batches, bad files, replicas, progress, and resuming."""

import json
import os
import pty
import shutil
import subprocess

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
    for _ in range(2):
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


@pytest.mark.parametrize("replace", [shutil.copy2, os.replace], ids=["cp -p", "mv"])
def test_an_image_that_has_changed_is_classified_again(job, replace):
    stop_at(job, 25)
    changed = sorted(job.photos.iterdir())[6]
    replace(shutil.copy2(ROOT / "models/lenet5/samples/bag.png", job.photos.parent), changed)
    job.expected[str(changed)] = "bag"

    assert "resuming after 6 of 30" in job.run().stderr
    job.check()


@pytest.mark.parametrize(
    "settings",
    [
        {"inputs.input.mean": 0.28},
        {"nodes": {"*": {"precision": "fp32"}}},
        {"optimize": False},
        {"prefer_packs": "cpu_conv"},
        {"seed": 1},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_other_settings_start_afresh(job, settings):
    stop_at(job, 25)
    assert "resuming" not in job.run(**settings).stderr
    job.check()


@pytest.mark.parametrize("changed", [None, "m.onnx", "m.data", "classes.txt", "own/cpu_conv.so"])
def test_any_file_that_has_changed_starts_afresh(job, tmp_path, changed):
    model = onnx.load(ROOT / "models/lenet5/lenet5.onnx")
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    shutil.copy(ROOT / "models/lenet5/classes.txt", tmp_path)
    (tmp_path / "own").mkdir()
    shutil.copy(PREFIX / "lib/mini_infer/packs/cpu_conv.so", tmp_path / "own")
    job.arguments += ["--set", f"model={tmp_path}/m.onnx", "--pack-dir", tmp_path / "own"]
    job.arguments += ["--set", f"outputs.logits.labels={tmp_path}/classes.txt"]
    stop_at(job, 25)

    if changed:  # In place, with the same size and modification time.
        shutil.copy2(shutil.copy2(tmp_path / changed, tmp_path / "copy"), tmp_path / changed)
    assert ("resuming" in job.run(threads=1).stderr) == (changed is None)
    job.check()
    assert [path.name for path in tmp_path.glob("results*")] == ["results.jsonl"]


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
        for settings in ({}, {"outputs.logits.top": 2}):
            assert "another run is writing it" in job.run(status=1, **settings).stderr
        job.run(**{"outputs.logits.file": tmp_path / "other.jsonl"})
        process.kill()

    messages = job.run().stderr
    assert "resuming after 1" in messages
    assert "500 of 2000 images were skipped" in messages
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


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("dtype", "missing"), [(np.float32, np.nan), (np.int64, -1), (np.uint8, 255)]
)
@pytest.mark.parametrize("batch", [2, "batch"])
def test_a_bad_image_keeps_its_row(tmp_path, batch, dtype, missing):
    cast = node("Cast", "x", "y", to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    onnx.save(make_model(cast, {"x": [batch, 1, 2, 2]}), tmp_path / "model.onnx")
    expected = np.arange(28).reshape(7, 1, 2, 2).astype(dtype)
    for index, image in enumerate(expected):
        Image.fromarray(image[0].astype(np.uint8)).save(tmp_path / f"{index}.png")
    for index in (0, 3, 6):
        (tmp_path / f"{index}.png").write_text("no image")
        expected[index] = missing

    settings = {"inputs.x.scale": 1, "outputs.y.file": "y.npy", "batch": 2, "cwd": tmp_path}
    cli("run", "model.onnx", "--input", "*.png", "--output-dir", "out", **settings)
    for path in ("y.npy", "out/y.npy"):
        np.testing.assert_array_equal(np.load(tmp_path / path), expected)
        listed = read_lines(tmp_path / f"{path}.images.jsonl")
        assert [(line["image"], line["row"], "error" in line) for line in listed] == [
            (f"{index}.png", index, index % 3 == 0) for index in range(7)
        ]

    cli("run", "model.onnx", "--input", "1.png", **settings)
    assert not (tmp_path / "y.npy.images.jsonl").exists()


def test_images_may_have_different_numbers_of_rows(tmp_path):
    nodes = [node("NonZero", "x", "found"), node("Transpose", "found", "y")]
    onnx.save(make_model(nodes, {"x": [1, 1, 1, 3]}), tmp_path / "model.onnx")
    for name, pixels in {"a": [1, 0, 1], "c": [0, 0, 0], "d": [0, 1, 0]}.items():
        Image.fromarray(np.uint8([pixels])).save(tmp_path / f"{name}.png")
    (tmp_path / "b.png").touch()

    cli("run", "model.onnx", "--input", "*.png", "--output-dir", ".", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy")[:, 3].tolist() == [0, 2, 1]
    listed = read_lines(tmp_path / "y.npy.images.jsonl")
    assert [(line["row"], line["rows"]) for line in listed] == [(0, 2), (2, 0), (2, 0), (2, 1)]


@pytest.mark.parametrize("batch", [3, "batch"])
def test_an_image_that_the_model_cannot_take_is_named_and_skipped(tmp_path, batch):
    nodes = [node("Cast", "x", "index", to=onnx.TensorProto.INT64), node("Gather", "t index", "y")]
    model = make_model(nodes, {"x": [batch, 1, 1, 1]})
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([10, 11, 12]), "t"))
    onnx.save(model, tmp_path / "model.onnx")
    for index, pixel in enumerate([0, 200, 0, 1, 2]):
        Image.new("L", (1, 1), pixel).save(tmp_path / f"{index}.png")
    (tmp_path / "2.png").write_text("no image")

    settings = {"inputs.x.scale": 1, "outputs.y.file": "y.jsonl", "batch": 3, "cwd": tmp_path}
    assert "skipped 1.png: " in cli("run", "model.onnx", "--input", "*.png", **settings).stderr
    assert [(line["image"], line.get("values")) for line in read_lines(tmp_path / "y.jsonl")] == [
        ("0.png", [10]),
        ("1.png", None),
        ("2.png", None),
        ("3.png", [11]),
        ("4.png", [12]),
    ]

    done = cli("run", "model.onnx", "--input", "[013].png", on_error="stop", status=1, **settings)
    assert done.stderr.startswith("error: 1.png: ")


def test_an_image_of_a_size_that_does_not_fit_is_skipped(tmp_path):
    pool = node("MaxPool", "x", "pooled", kernel_shape=[2, 2], strides=[2, 2])
    model = make_model(
        [pool, node("Flatten", "pooled", "flat"), node("MatMul", "flat w", "y")],
        {"x": [1, 1, "height", "width"]},
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((4, 1), np.float32), "w"))
    onnx.save(model, tmp_path / "model.onnx")
    for name, side in {"a": 4, "b": 9, "c": 5}.items():
        Image.new("L", (side, side), 255).save(tmp_path / f"{name}.png")

    report = cli_json("run", "model.onnx", "--input", "*.png", cwd=tmp_path)
    assert [run["images"] for run in report["runs"]] == [["a.png"], ["c.png"]]
    assert [image["image"] for image in report["skipped"]] == ["b.png"]
