"""Detecting and classifying, from the command line and from Python."""

import json

import numpy as np
import onnx
import pytest
from PIL import ExifTags, Image
from support import ROOT, cli, cli_json, make_model, node, randn
from support.tiny_detectors import HEIGHT, KINDS, WIDTH, picture, write_config

import mini_infer
from mini_infer import tasks

# Each box lies where a centre crop would lose it.
SCENES = {"tall.png": ((150, 400), (90, 330, 150, 400)), "wide.png": ((500, 120), (0, 20, 70, 90))}


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name, scene in SCENES.items():
        picture(folder / name, *scene)
    return folder


def assert_found(boxes, scene):
    """To within a pixel of the model's input."""
    (width, height), expected = scene
    (box,) = boxes
    assert (box["index"], box["label"], box["score"]) == (2, "red thing", pytest.approx(0.9))
    assert box["box"] == pytest.approx(expected, abs=max(width / WIDTH, height / HEIGHT))


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("fit", ["letterbox", "stretch"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_form_gives_the_box_in_the_pictures_own_pixels(tmp_path, photos, kind, fit):
    config, settings = write_config(tmp_path, kind), {"inputs.images.fit": fit}
    cli("run", config, "--input", photos, "-o", tmp_path / "out.jsonl", batch=2, **settings)
    detector = tasks.Detector(config, **settings)

    for line, (name, scene) in zip(read_lines(tmp_path / "out.jsonl"), SCENES.items(), strict=True):
        assert_found(line["boxes"], scene)
        assert_found(list(map(vars, detector.detect(photos / name))), scene)


def test_a_fixed_batch_and_a_bad_picture(tmp_path, photos):
    (photos / "torn.png").write_bytes(b"\x89PNG")
    config = write_config(tmp_path, batch=3)
    tasks.run(config, photos, results=tmp_path / "out.jsonl", threads=np.int64(1))

    tall, torn, wide = read_lines(tmp_path / "out.jsonl")
    assert "damaged" in torn["error"]
    assert_found(tall["boxes"], SCENES["tall.png"])
    assert_found(wide["boxes"], SCENES["wide.png"])
    assert_found(
        list(map(vars, tasks.load(config).detect(photos / "wide.png"))), SCENES["wide.png"]
    )


def test_boxes_are_in_the_upright_picture(tmp_path, photos):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(photos / "tall.png").rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)

    (run,) = cli_json("run", write_config(tmp_path), "--input", tmp_path / "turned.png")["runs"]
    assert_found(run["outputs"][0]["boxes"][0], SCENES["tall.png"])


def test_thresholds(tmp_path, photos):
    config, file = write_config(tmp_path), photos / "tall.png"

    def scores(**settings):
        return [round(box.score, 2) for box in tasks.load(config, **settings).detect(file)]

    assert scores(min_score=0.05) == [0.9, 0.1]
    assert scores(max_overlap=1) == [0.9, 0.8]
    assert cli("run", config, "--input", file, min_score=0.95).stdout == f"{file}: no boxes\n"
    assert " 90.00%  red thing  from " in cli("run", config, "--input", file).stdout


def test_boxes_are_drawn_on_request(tmp_path, photos):
    (photos / "more").mkdir()
    picture(photos / "more/tall.png", (200, 200), (50, 60, 150, 160))
    cli("run", write_config(tmp_path), "--input", photos, draw=tmp_path / "drawn")

    names = sorted(str(path.relative_to(tmp_path / "drawn")) for path in tmp_path.rglob("*.jpg"))
    assert names == ["more/tall.png.boxes.jpg", "tall.png.boxes.jpg", "wide.png.boxes.jpg"]
    drawn = np.asarray(Image.open(tmp_path / "drawn/more/tall.png.boxes.jpg")).astype(int)
    change = np.abs(drawn - np.asarray(Image.open(photos / "more/tall.png"))).max(axis=2)
    assert change[110, 46:54].max() > 100 and change[156:164, 100].max() > 100
    assert change[70:150, 60:140].max() < 30 and change[170:].max() < 30


def test_a_large_drawing_is_written_whole(tmp_path):
    noise = np.random.default_rng(0).integers(0, 60, (301, 403, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise.png")
    cli("run", write_config(tmp_path), "--input", tmp_path / "noise.png", draw=tmp_path / "drawn")

    drawn = np.asarray(Image.open(tmp_path / "drawn/noise.png.boxes.jpg")).astype(int)
    assert np.median(np.abs(drawn - noise)[-50:]) < 8


def test_a_drawing_too_wide_for_jpeg_is_refused(tmp_path):
    Image.new("RGB", (65501, 8)).save(tmp_path / "strip.png")
    command = ["run", write_config(tmp_path), "--input", tmp_path / "strip.png"]
    assert "sides of at most 65500" in cli(*command, draw=tmp_path / "drawn", status=1).stderr


def test_a_drawing_never_replaces_an_input(tmp_path, photos):
    Image.open(photos / "tall.png").save(photos / "tall.png.boxes.jpg")
    done = cli("run", write_config(tmp_path), "--input", photos, draw=photos, status=2)
    assert "which is an input" in done.stderr


@pytest.mark.parametrize(("settings", "resumes"), [({}, True), ({"min_score": 0.5}, False)])
def test_detection_resumes(tmp_path, photos, settings, resumes):
    command = ["run", write_config(tmp_path), "--input", photos, "-o", tmp_path / "out.jsonl"]
    for name in "abcde":
        picture(photos / f"{name}.png", *SCENES["wide.png"])
    (photos / "z.png").write_text("")
    cli(*command, on_error="stop", status=1)

    assert ("resuming after" in cli(*command, **settings).stderr) == resumes
    assert len(read_lines(tmp_path / "out.jsonl")) == 8


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("yolo", {"inputs.images.fit": "crop"}, "a crop would lose"),
        ("yolo", {"inputs.images.resize": 100}, "`resize` is for a crop"),
        (
            "yolo",
            {"detector": "rows"},
            "takes rows of 4 coordinates, a score and a class, not 7 rows",
        ),
        ("yolo", {"detector": "detr"}, "cannot find boxes in the outputs output0"),
        ("yolo", {"labels": ROOT / "models/lenet5/classes.txt"}, "10 labels, but the model has 3"),
        ("yolo", {"results": "out.npy"}, "must end in .jsonl"),
        ("yolo", {"min_score": 50}, "from 0 to 1"),
        ("detr", {"detector": "rtdetr"}, "3 labels, but the model has 4"),
    ],
)
def test_what_does_not_fit_is_named(tmp_path, photos, kind, settings, cause):
    with pytest.raises(mini_infer.Error, match=cause):
        tasks.Detector(write_config(tmp_path, kind), **settings).detect(photos / "tall.png")


def test_an_ambiguous_form_is_not_guessed(tmp_path, photos):
    write_config(tmp_path, "detr")
    with pytest.raises(mini_infer.Error, match="set `labels` or `detector`"):
        tasks.Detector(tmp_path / "detector.onnx").detect(photos / "tall.png")

    model = make_model(
        node("Identity", "table", "y"), {"x": [1, 3, 8, 8]}, constants={"table": randn(1, 300, 84)}
    )
    onnx.save(model, tmp_path / "other.onnx")
    with pytest.raises(mini_infer.Error, match="could hold boxes in several ways"):
        tasks.Detector(tmp_path / "other.onnx").detect(photos / "tall.png")


@pytest.mark.parametrize(
    ("shape", "options", "inner"),
    [
        ((40, 50), {"fit": "letterbox"}, (0, 14, 50, 26)),
        ((40, 50), {"fit": "stretch"}, (0, 0, 50, 40)),
        (("h", "w"), {"fit": "letterbox", "size": 75, "pad": 0}, (0, 28, 75, 46)),
        (("h", "w"), {"resize": 60, "max_side": 125}, (0, 0, 125, 30)),
    ],
)
def test_fitting_against_pillow(tmp_path, photos, shape, options, inner):
    onnx.save(
        make_model(node("Identity", "x", "y"), {"x": (np.uint8, [1, *shape, 3])}),
        tmp_path / "m.onnx",
    )
    cli(
        "run",
        tmp_path / "m.onnx",
        "--input",
        photos / "wide.png",
        "--output-dir",
        tmp_path,
        **{"inputs.x": options},
    )
    (ours,) = np.load(tmp_path / "y.npy")

    left, top, right, bottom = inner
    expected = np.full((options.get("size", bottom + top), right, 3), options.get("pad", 114))
    resized = Image.open(photos / "wide.png").resize((right - left, bottom - top), Image.BILINEAR)
    expected[top:bottom] = resized
    assert ours.shape == expected.shape
    assert np.abs(ours - expected).max() <= 2


def test_classifying(tmp_path):
    lenet = ROOT / "models/lenet5"
    settings = {"labels": lenet / "classes.txt", "inputs.input": {"mean": 0.286, "std": 0.353}}
    tasks.run(
        lenet / "lenet5.onnx",
        lenet / "samples",
        results=tmp_path / "out.jsonl",
        task="classify",
        **settings,
    )
    classifier = tasks.Classifier(lenet / "lenet5.onnx", **settings)

    lines = read_lines(tmp_path / "out.jsonl")
    assert len(lines) == 5
    for line in lines:
        top = classifier.classify(line["image"])
        assert line["image"].endswith(f"/{top[0].label}.png")
        assert [vars(best) for best in top] == [pytest.approx(best) for best in line["top"]]

    best = tasks.Classifier(ROOT / "configs/lenet5.yaml").classify(
        (lenet / "samples/bag.png").read_bytes()
    )
    assert (len(best), best[0].label) == (3, "bag") and 0.5 < best[0].score <= 1
