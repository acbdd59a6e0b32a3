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
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import model_zoo
import numpy as np
import onnx
import onnxruntime
import sequence_models
from model_zoo import Array, Variant
from onnxruntime import quantization

ROOT = Path(__file__).resolve().parents[1]
LENET = ROOT / "models/lenet5/lenet5.onnx"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

TOLERANCE = 1e-4
REPEATS = 2  # A device replays the second run.
GENERATED_TOKENS = 20
LENET_LOWEST_SCORE = 0.88
LARGEST_QUANTIZED_LOSS = 0.005
LARGEST_ARENA_SHARE = 1 / 5

# Each list ends with its first size, which the context has met before.
IMAGE_BATCHES = [(1, 0), (4, 0), (3, 0), (1, 0)]
TEXT_SIZES = [(1, 128), (4, 37), (1, 1), (8, 16), (2, 512), (1, 128)]
SPEECH_SIZES = [(1, 4), (2, 19), (1, 1), (1, 4)]

SPELLED_MODELS = ("resnet18", "resnet50", "mobilenet_v2", "vit_b16", "bert_base")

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
    precision: str

    def report(self, command: str, *arguments: object) -> Any:
        """A command's JSON. `verify` prints it even where it fails."""
        words = [self.program, command, *arguments, "--json"]
        words += ["--device", self.device, "--precision", self.precision]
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
            return self.report("verify", case, "--repeat", REPEATS)["cases"][0]


def open_peer(model: Path) -> Any:
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def write_tensors(folder: Path, prefix: str, tensors: Mapping[str, Array]) -> None:
    folder.mkdir(exist_ok=True)
    for index, (name, array) in enumerate(tensors.items()):
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"{prefix}_{index}.pb")


def read_idx(path: Path, header_bytes: int) -> Array:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def read_clothes(data: Path, split: str) -> tuple[Array, Array]:
    """Fashion-MNIST's images, as LeNet-5 takes them, and their labels."""
    labels = read_idx(data / f"{split}-labels-idx1-ubyte.gz", 8)
    pixels = read_idx(data / f"{split}-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
    return ((pixels / 255 - 0.286) / 0.353).astype(np.float32), labels


def lenet_logits(engine: Engine, model: Path, images: Array) -> Array:
    with tempfile.TemporaryDirectory() as scratch:
        np.save(f"{scratch}/images.npy", images)
        engine.report("run", model, f"--input=input={scratch}/images.npy", "--output-dir", scratch)
        logits: Array = np.load(f"{scratch}/logits.npy")
    return logits


def check_lenet(engine: Engine, data: Path) -> Result:
    images, labels = read_clothes(data, "t10k")
    logits = lenet_logits(engine, LENET, images)
    expected = open_peer(LENET).run(None, {"input": images})[0]

    score = np.mean(logits.argmax(1) == labels)
    agreed = np.sum(logits.argmax(1) == expected.argmax(1))
    error = model_zoo.relative_error(logits, expected)
    return Result(
        bool(score >= LENET_LOWEST_SCORE and agreed == len(labels) and error <= TOLERANCE),
        f"{LENET.name}: {score:.2%} right, {agreed} of {len(labels)} predictions the same, "
        f"error {error:.1e}",
    )


def check_quantized_lenet(engine: Engine, data: Path) -> Result:
    images, labels = read_clothes(data, "t10k")
    batches = iter([{"input": read_clothes(data, "train")[0][:500]}])
    calibration = SimpleNamespace(get_next=lambda: next(batches, None))
    with tempfile.TemporaryDirectory() as scratch:
        quantized = Path(scratch) / "lenet5-int8.onnx"
        quantization.quantize_static(LENET, quantized, calibration, per_channel=True)
        before, after = (
            np.mean(lenet_logits(engine, model, images).argmax(1) == labels)
            for model in (LENET, quantized)
        )
    return Result(
        bool(before - after <= LARGEST_QUANTIZED_LOSS), f"{quantized.name}: {after:.2%} right"
    )


def samples(model: str, sizes: Sequence[tuple[int, int]]) -> list[dict[str, Array]]:
    """Inputs for each (batch, length)."""
    return [model_zoo.sample_inputs(model, *size, seed) for seed, size in enumerate(sizes)]


def check_answers(
    engine: Engine,
    model: Path,
    input_sets: Sequence[Mapping[str, Array]],
    must_fuse: AbstractSet[str] = frozenset(),
) -> Result:
    case = engine.verify(model, input_sets)
    if case.get("problem"):
        return Result(False, f"{model.name}: {case['problem']}")

    outputs = [output for one in case["sets"] for output in one["outputs"]]
    problems = [output["problem"] for output in outputs if not output["passed"]]
    if problems:
        return Result(False, f"{model.name}: {problems[0]}")

    plan = Counter(step["op"] for step in engine.report("inspect", model)["steps"])
    error = max(output["relative_error"] for output in outputs)
    last = case["sets"][-1]
    unfused = sorted(must_fuse & set(plan))
    return Result(
        case["passed"] and not unfused,
        f"{model.name}: error {error:.1e} in {len(input_sets)} runs, {plan.total()} steps"
        + (f", {last['recordings']} replayed graph(s)" if last["recordings"] else "")
        + (f" and {last['unrecorded_steps']} other step(s)" if last["recordings"] else "")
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
    model = model_zoo.export(variant, folder)
    return check_answers(engine, model, samples(variant.model, sizes), UNFUSED)


def check_architectures(engine: Engine, folder: Path, pretrained: bool) -> Iterator[Result]:
    for name in ("resnet50", "bert_base", "vit_b16"):
        yield check_export(engine, Variant(name, dynamic=True, pretrained=pretrained), folder)

    gpt2 = sequence_models.export("gpt2_cached", folder, pretrained)
    yield check_answers(engine, gpt2, list(sequence_models.generate(gpt2, GENERATED_TOKENS)))

    for name in ("whisper_tiny_encoder", "whisper_tiny_decoder"):
        input_sets = [sequence_models.sample_inputs(name, *size) for size in SPEECH_SIZES]
        yield check_answers(engine, sequence_models.export(name, folder, pretrained), input_sets)


def check_pretrained(engine: Engine, folder: Path, data: Path) -> Iterator[Result]:
    yield check_lenet(engine, data)
    yield check_quantized_lenet(engine, data)
    minilm = model_zoo.download_minilm(folder)
    yield check_answers(engine, minilm, samples("bert_base", TEXT_SIZES), UNFUSED)
    yield from check_architectures(engine, folder, pretrained=True)

    utterances = [sequence_models.piper_inputs(phonemes) for phonemes in (40, 7, 121)]
    yield check_answers(engine, sequence_models.download_piper(), utterances)
    yield check_arena(engine, model_zoo.export(Variant("resnet50", "torchscript"), folder))


def check_spellings(engine: Engine, folder: Path) -> Iterator[Result]:
    """Every exporter's spelling of every model. Two layers spell all that twelve would."""
    for model, exporter, dynamic, attention in itertools.product(
        SPELLED_MODELS, model_zoo.EXPORTERS, (False, True), ("sdpa", "eager")
    ):
        variant = Variant(
            model, exporter, pretrained=False, dynamic=dynamic, attention=attention, layers=2
        )
        if variant.is_transformer or attention == Variant.attention:
            yield check_export(engine, variant, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suite", nargs="?", choices=["pretrained", "random", "spellings"], default="pretrained"
    )
    parser.add_argument("--engine", type=Path, default=ROOT / "build/release/bin/mini-infer")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--models-dir", type=Path, default=ROOT / "out/models")
    parser.add_argument("--data", type=Path, default=FASHION_MNIST)
    args = parser.parse_args()

    engine = Engine(args.engine, args.device, args.precision)
    if args.suite == "pretrained":
        results = check_pretrained(engine, args.models_dir, args.data)
    elif args.suite == "random":
        results = check_architectures(engine, args.models_dir, pretrained=False)
    else:
        results = check_spellings(engine, args.models_dir)

    failures = 0
    for result in results:
        print("ok    " if result.passed else "FAILED", result.text, flush=True)
        failures += not result.passed
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
