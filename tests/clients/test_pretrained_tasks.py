"""The configs in configs/ give what the models' own libraries give."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ROOT, assert_close, cli_json

transformers = pytest.importorskip("transformers")
sentence_transformers = pytest.importorskip("sentence_transformers")

TEXTS = (ROOT / "configs/texts/passages.txt").read_text().splitlines()
TEXTS += ["  Ünïcode, 漢字 and 🙂 ", "", "Hi", "So long a text that it must be cut. " * 80]


def run(config, folder, lines):
    (folder / "texts.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return cli_json("run", ROOT / "configs" / config, "--input", folder / "texts.jsonl")["results"]


def need_export(task):
    if not (ROOT / "models/exported" / task).exists():
        pytest.skip(f"run scripts/export-models {task}")


def test_minilm(tmp_path):
    model = sentence_transformers.SentenceTransformer(
        "sentence-transformers/all-MiniLM-L6-v2", device="cpu"
    )
    results = run("embed_minilm.yaml", tmp_path, TEXTS)
    for result, expected in zip(results, model.encode(TEXTS), strict=True):
        assert_close(np.float32(result["embedding"]), expected)
    assert ["truncated" in result for result in results] == [False] * 6 + [True]


def test_the_cross_encoder(tmp_path):
    need_export("rerank")
    pairs = [(query, text) for query in ("Why does bread rise?", TEXTS[-1]) for text in TEXTS]
    model = sentence_transformers.CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu")
    results = run(
        "rerank_ms_marco.yaml", tmp_path, [{"query": query, "text": text} for query, text in pairs]
    )
    assert_close(np.float32([result["score"] for result in results]), model.predict(pairs))


@pytest.mark.filterwarnings("ignore:for .* copying from a non-meta parameter")
@pytest.mark.parametrize("name", ["astronaut.png", "coffee.png", "motorcycle_left.png"])
def test_detr(name):
    need_export("detect")
    path = Path(pytest.importorskip("skimage").__file__).parent / "data" / name
    (result,) = cli_json("run", ROOT / "configs/detect_detr.yaml", "--input", path, min_score=0.9)[
        "runs"
    ]
    (ours,) = result["outputs"][0]["boxes"]

    picture = Image.open(path).convert("RGB")
    processor = transformers.DetrImageProcessor.from_pretrained("facebook/detr-resnet-50")
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    outputs = model.requires_grad_(False)(**processor(picture, return_tensors="pt"))
    (theirs,) = processor.post_process_object_detection(outputs, 0.9, [picture.size[::-1]])

    # Pillow rounds to bytes between the two passes of its resize, so pixels differ a little.
    assert len(ours) == len(theirs["scores"]) > 0
    for score, label, box in zip(theirs["scores"], theirs["labels"], theirs["boxes"], strict=True):
        corners = np.clip(box.numpy(), 0, picture.size * 2)
        nearest = min(ours, key=lambda one: np.abs(one["box"] - corners).max())
        assert nearest["label"] == model.config.id2label[int(label)]
        assert nearest["score"] == pytest.approx(float(score), abs=0.01)
        assert nearest["box"] == pytest.approx(corners, abs=1)
