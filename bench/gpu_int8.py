"""Times a quantised model on an NVIDIA GPU beside its original in fp16.

    python bench/gpu_int8.py resnet50 --batch 32

The quantised answer must be about as near to the exact one as ONNX Runtime's on the same file.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import model_zoo
import numpy as np
import onnxruntime
import speed_models
from cpu import QUANTIZED_MARGIN, ROOT

FP16_TOLERANCE = 1e-2
ROUNDS = 3


def measure(model: Path, folder: Path, program: Path) -> tuple[float, model_zoo.Array]:
    """The median time by the device's clock, and the answer."""
    command: list[object] = [program, "bench", model, "--json", "--seconds", 1]
    command += ["--device", "cuda", "--precision", "fp16", "--set", "cpu_fallback=error"]
    command += ["--input", folder / "input.npy", "--output-dir", folder]
    command += ["--set", f"cache_dir={folder}"]
    printed = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout
    (case,) = json.loads(printed)["cases"]
    return case["device_latency_ms"]["p50"], np.load(folder / "logits.npy")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", choices=model_zoo.VISION_MODELS)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--random-weights", action="store_true", help="needs no model hub")
    parser.add_argument("--models-dir", type=Path, default=ROOT / "out/models")
    parser.add_argument("--program", type=Path, default=ROOT / "build/release/bin/mini-infer")
    args = parser.parse_args()

    names = {"fp16": args.model, "int8": f"{args.model}_int8"}
    files = {
        kind: speed_models.export(name, args.models_dir, not args.random_weights)
        for kind, name in names.items()
    }
    inputs = model_zoo.sample_inputs(args.model, args.batch)
    exact, theirs = (onnxruntime.InferenceSession(f).run(None, inputs)[0] for f in files.values())
    their_error = model_zoo.relative_error(theirs, exact)
    allowed = {"fp16": FP16_TOLERANCE, "int8": QUANTIZED_MARGIN * their_error}

    times: dict[str, list[float]] = {kind: [] for kind in files}
    errors = {}
    with tempfile.TemporaryDirectory() as scratch:
        np.save(f"{scratch}/input.npy", inputs["input"])
        for kind in list(files) * ROUNDS:
            milliseconds, answer = measure(files[kind], Path(scratch), args.program)
            times[kind].append(milliseconds)
            errors[kind] = model_zoo.relative_error(answer, exact)
            if not errors[kind] <= allowed[kind]:
                sys.exit(f"{kind} is off by {errors[kind]:.1e}, more than {allowed[kind]:.1e}")

    fp16, int8 = map(statistics.median, times.values())
    print(f"fp16 {fp16:.3f} ms, int8 {int8:.3f} ms: {fp16 / int8:.2f} times as fast")
    print(f"int8 is off by {errors['int8']:.1e}, and by {their_error:.1e} in ONNX Runtime")


if __name__ == "__main__":
    main()
