"""Plan files and whole folders at their real size. See docs/plan-files.md and docs/deploy.md.

    python bench/deployment.py first-answer
    python bench/deployment.py folder
    python bench/deployment.py photos FOLDER

The exit status is 1 if an answer is wrong.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import cpu
import model_zoo
import numpy as np
import speed_models
import timm
import torch
from accuracy import FASHION_MNIST, LENET_LOWEST_SCORE, read_idx
from PIL import ExifTags, Image, ImageOps

ROUNDS = 7
# What a phone that is held upright writes: the stored pixels lie on their side.
TURN_CLOCKWISE = 6


def classify(config: Path, images: Path, results: Path, program: Path) -> list[dict[str, Any]]:
    command = [program, "run", config, "--input", images, "--set", f"outputs.logits.file={results}"]
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return [json.loads(line) for line in results.read_text().splitlines()]


def first_answer(scratch: Path, args: argparse.Namespace) -> None:
    """From opening the file, which is in the page cache, to BERT-base's first answer."""
    model = speed_models.export("bert_base", args.models_dir, pretrained=True)
    plan = scratch / "bert_base.plan"
    subprocess.run([args.program, "build", model, "-o", plan], check=True)
    np.savez(scratch / "request.npz", allow_pickle=False, **model_zoo.sample_inputs("bert_base", 1))

    threads = len(os.sched_getaffinity(0))
    once = argparse.Namespace(threads=threads, seconds=0, tokens=0, precision="fp32", turns=0)
    exact = scratch / f"{cpu.REFERENCE}.npz"
    pairs = []
    for _ in range(ROUNDS):
        theirs = cpu.Contestant(cpu.REFERENCE, model, scratch, once).finish(exact)
        ours = cpu.Contestant(cpu.OURS, plan, scratch, once).finish(exact)
        if not ours.error <= cpu.TOLERANCES["fp32"]:
            sys.exit(f"the plan file's answer is off by {ours.error:.1e}")
        pairs.append((ours.first_answer_ms, theirs.first_answer_ms))

    our_ms, their_ms = map(statistics.median, zip(*pairs, strict=True))
    print(f"plan file {our_ms:.0f} ms, ONNX Runtime {their_ms:.0f} ms: {their_ms / our_ms:.1f}x")


def folder(scratch: Path, args: argparse.Namespace) -> None:
    """LeNet-5 on Fashion-MNIST's test images, each a PNG file."""
    labels = read_idx(FASHION_MNIST / "t10k-labels-idx1-ubyte.gz", 8)
    pixels = read_idx(FASHION_MNIST / "t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(scratch / f"{index}.png")

    start = time.perf_counter()
    config = cpu.ROOT / "configs/lenet5_folder.yaml"
    rows = classify(config, scratch, scratch / "results.jsonl", args.program)
    seconds = time.perf_counter() - start

    found = {int(Path(row["image"]).stem): row["top"][0]["index"] for row in rows}
    score = np.mean([found.get(index) == label for index, label in enumerate(labels)])
    print(f"{len(rows)} lines for {len(labels)} images in {seconds:.2f} s, {score:.2%} right")
    if len(rows) != len(labels) or score < LENET_LOWEST_SCORE:
        sys.exit(1)


def photos(scratch: Path, args: argparse.Namespace) -> None:
    """Pretrained ResNet-50 beside timm, on each photo and on a copy with an EXIF rotation."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = TURN_CLOCKWISE
    for path in args.photos.iterdir():
        (scratch / path.name).symlink_to(path.resolve())
        upright = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        upright.rotate(90, expand=True).save(scratch / f"{path.stem}-turned.jpg", exif=exif)

    model = timm.create_model(model_zoo.TIMM_MODELS["resnet50"], pretrained=True).eval()
    data = timm.data.resolve_model_data_config(model)
    image = {key: data[key] for key in ("interpolation", "mean", "std")}
    image["resize"] = int(data["input_size"][-1] / data["crop_pct"])
    exported = speed_models.export("resnet50", args.models_dir, pretrained=True)
    settings = {"inputs": {"input": image}, "outputs": {"logits": {"top": 1}}}
    config = scratch / "config.json"
    config.write_text(json.dumps({"model": str(exported.resolve()), **settings}))
    rows = classify(config, scratch, scratch / "results.jsonl", args.program)

    prepare = timm.data.create_transform(**data)
    agreed = 0
    for row in rows:
        upright = ImageOps.exif_transpose(Image.open(row["image"])).convert("RGB")
        with torch.no_grad():
            logits = model(prepare(upright)[None])[0]

        ours = row["top"][0]["index"]
        if ours == logits.argmax():
            agreed += 1
        else:
            behind = logits.max() - logits[ours]
            print(f"{Path(row['image']).name}: timm's logit for our class is {behind:.2f} behind")
    print(f"{agreed} of {len(rows)} files have timm's top class")
    if agreed != len(rows):
        sys.exit(1)


def main() -> None:
    checks = {"first-answer": first_answer, "folder": folder, "photos": photos}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("photos", nargs="?", type=Path, help="a folder of PNG and JPEG files")
    parser.add_argument("--models-dir", type=Path, default=cpu.ROOT / "out/models")
    parser.add_argument("--program", type=Path, default=cpu.ROOT / "build/release/bin/mini-infer")
    args = parser.parse_args()
    if args.check == "photos" and args.photos is None:
        parser.error("photos needs a folder")

    with tempfile.TemporaryDirectory() as scratch:
        checks[args.check](Path(scratch), args)


if __name__ == "__main__":
    main()
