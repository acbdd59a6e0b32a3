"""Holds Mini-Infer's answers on real models to ONNX Runtime's. See docs/accuracy.md.

The exit status is 1 if any check fails.
"""

import argparse
import gzip
import itertools
import json
import math
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import model_zoo
import numpy as np
import onnx
import onnxruntime
from model_zoo import Array, Variant

ROOT = Path(__file__).resolve().parents[1]

TOLERANCE = 1e-4
LENET_LOWEST_SCORE = 0.88
LARGEST_ARENA_SHARE = 1 / 5

# Each list ends with its first size, which the context has met before.
IMAGE_BATCHES = [(1, 0), (4, 0), (3, 0), (1, 0)]
TEXT_SIZES = [(1, 128), (4, 37), (1, 1), (8, 16), (2, 512), (1, 128)]

# In the plan of a benchmark model, one of these means that a rewrite did not fire.
UNFUSED = {"BatchNormalization", "Clip", "Conv", "Erf", "Gelu", "MatMul", "Pow", "Relu", "Softmax"}


@dataclass
class Result:
    passed: bool
    text: str


@dataclass
class Engine:
    program: Path
    device: str

    def report(self, command: str, *arguments: object) -> Any:
        """A command's JSON. `verify` prints it even where it fails."""
        words = [self.program, command, *arguments, "--device", self.device, "--json"]
        done = subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, check=False)
        if not done.stdout:
            sys.exit(f"mini-infer {command} failed with status {done.returncode}")
        return json.loads(done.stdout)

    def verify(self, model: Path, input_sets: Sequence[Mapping[str, Array]]) -> Any:
        """Runs the sets in one context, with ONNX Runtime's answers as the expected ones."""
        peer = open_peer(model)
        names = [output.name for output in peer.get_outputs()]
        with tempfile.TemporaryDirectory() as scratch:
            case = Path(scratch)
            (case / "model.onnx").symlink_to(model.resolve())
            for index, inputs in enumerate(input_sets):
                outputs = dict(zip(names, peer.run(None, inputs), strict=True))
                write_tensors(case / f"test_data_set_{index}", "input", inputs)
                write_tensors(case / f"test_data_set_{index}", "output", outputs)
            return self.report("verify", case, "--tolerance", TOLERANCE)["cases"][0]


def open_peer(model: Path) -> Any:
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def write_tensors(folder: Path, prefix: str, tensors: Mapping[str, Array]) -> None:
    folder.mkdir(exist_ok=True)
    for index, (name, array) in enumerate(tensors.items()):
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"{prefix}_{index}.pb")


def read_idx(path: Path, header_bytes: int) -> Array:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def check_lenet(engine: Engine, data: Path) -> Result:
    model = ROOT / "models/lenet5/lenet5.onnx"
    labels = read_idx(data / "t10k-labels-idx1-ubyte.gz", 8)
    pixels = read_idx(data / "t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
    images = ((pixels / 255 - 0.286) / 0.353).astype(np.float32)

    with tempfile.TemporaryDirectory() as scratch:
        np.save(f"{scratch}/images.npy", images)
        engine.report("run", model, f"--input=input={scratch}/images.npy", "--output-dir", scratch)
        logits = np.load(f"{scratch}/logits.npy")
    expected = open_peer(model).run(None, {"input": images})[0]

    score = np.mean(logits.argmax(1) == labels)
    agreed = np.sum(logits.argmax(1) == expected.argmax(1))
    error = model_zoo.relative_error(logits, expected)
    return Result(
        bool(score >= LENET_LOWEST_SCORE and agreed == len(labels) and error <= TOLERANCE),
        f"{model.name}: {score:.2%} right, {agreed} of {len(labels)} predictions the same, "
        f"error {error:.1e}",
    )


def check_answers(
    engine: Engine, model: Path, inputs_of: str, sizes: Sequence[tuple[int, int]]
) -> Result:
    """Compares at each (batch, length), and looks for operators that should have been fused."""
    input_sets = [
        model_zoo.sample_inputs(inputs_of, batch, seq, seed)
        for seed, (batch, seq) in enumerate(sizes)
    ]
    case = engine.verify(model, input_sets)
    if case.get("problem"):
        return Result(False, f"{model.name}: {case['problem']}")

    outputs = [output for one in case["sets"] for output in one["outputs"]]
    problems = [output["problem"] for output in outputs if not output["passed"]]
    if problems:
        return Result(False, f"{model.name}: {problems[0]}")

    plan = Counter(step["op"] for step in engine.report("inspect", model)["steps"])
    error = max(output["relative_error"] for output in outputs)
    unfused = sorted(UNFUSED & set(plan))
    return Result(
        case["passed"] and not unfused,
        f"{model.name}: error {error:.1e} in {len(sizes)} runs, {plan.total()} steps"
        + (f", unfused: {' '.join(unfused)}" if unfused else ""),
    )


def activation_bytes(model: Path) -> int:
    """The size of every node's outputs in a float32 model with static shapes, by ONNX's count."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(model), strict_mode=True).graph
    computed = {name for node in graph.node if node.op_type != "Constant" for name in node.output}
    return sum(
        4 * math.prod(dim.dim_value for dim in value.type.tensor_type.shape.dim)
        for value in [*graph.value_info, *graph.output]
        if value.name in computed
    )


def check_arena(engine: Engine, model: Path) -> Result:
    case = engine.verify(model, [model_zoo.sample_inputs("resnet50", batch=1)])
    arena, activations = case["sets"][0]["arena_bytes"], activation_bytes(model)
    return Result(
        case["passed"] and arena <= LARGEST_ARENA_SHARE * activations,
        f"{model.name}: arena {arena / 1e6:.1f} MB, {arena / activations:.1%} of the graph's "
        f"{activations / 1e6:.1f} MB of activations",
    )


def check_export(engine: Engine, variant: Variant, folder: Path) -> Result:
    sizes = IMAGE_BATCHES if variant.model in model_zoo.VISION_MODELS else TEXT_SIZES
    if not variant.dynamic:
        sizes = [(variant.batch, variant.seq)] * 2
    return check_answers(engine, model_zoo.export(variant, folder), variant.model, sizes)


def check_pretrained(engine: Engine, folder: Path, data: Path) -> Iterator[Result]:
    yield check_lenet(engine, data)
    yield check_answers(engine, model_zoo.download_minilm(folder), "bert_base", TEXT_SIZES)
    for model in ("resnet50", "bert_base", "vit_b16"):
        yield check_export(engine, Variant(model, dynamic=True), folder)
    yield check_arena(engine, model_zoo.export(Variant("resnet50", "torchscript"), folder))


def check_spellings(engine: Engine, folder: Path) -> Iterator[Result]:
    """Every exporter's spelling of every model. Two layers spell all that twelve would."""
    for model, exporter, dynamic, attention in itertools.product(
        model_zoo.MODELS, model_zoo.EXPORTERS, (False, True), ("sdpa", "eager")
    ):
        variant = Variant(
            model, exporter, pretrained=False, dynamic=dynamic, attention=attention, layers=2
        )
        if variant.is_transformer or attention == Variant.attention:
            yield check_export(engine, variant, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suite", nargs="?", choices=["pretrained", "spellings"], default="pretrained"
    )
    parser.add_argument("--engine", type=Path, default=ROOT / "build/release/bin/mini-infer")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--models-dir", type=Path, default=ROOT / "out/models")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    args = parser.parse_args()

    engine = Engine(args.engine, args.device)
    if args.suite == "pretrained":
        results = check_pretrained(engine, args.models_dir, args.data)
    else:
        results = check_spellings(engine, args.models_dir)

    failures = 0
    for result in results:
        print("ok    " if result.passed else "FAILED", result.text, flush=True)
        failures += not result.passed
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
