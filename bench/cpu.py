"""Times Mini-Infer on the CPU beside ONNX Runtime and OpenVINO, and prints a Markdown table.

    python bench/cpu.py                                 the standard models
    python bench/cpu.py resnet50 my_model.onnx --batch 8 --threads 1
    python bench/cpu.py minilm --requests 500           random batches and lengths
    python bench/cpu.py gpt2_cached --tokens 64         per token, after --length tokens
    python bench/cpu.py resnet50_int8 --exact resnet50  a quantised model

A model is a file, or a name that speed_models.py exports, which needs PyTorch. The engines take
turns, each from Python in a new process. A time counts only if that process's answers are right.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from cpu_turn import Tensors

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent

OURS = "mini_infer"
REFERENCE = "onnxruntime"
TITLES = {OURS: "Mini-Infer", REFERENCE: "ONNX Runtime", "openvino": "OpenVINO"}
STANDARD_MODELS = ["lenet5", "resnet18", "resnet50", "mobilenet_v2", "vit_b16", "bert_base", "minilm", "gpt2"]

# Relative L2 error.
TOLERANCES = {"fp32": 1e-4, "bf16": 5e-2}
# A quantised model may be this many times as far from the exact answer as in ONNX Runtime.
QUANTIZED_MARGIN = 1.2


@dataclass(frozen=True)
class Turn:
    """What one process measured."""

    run_ms: float
    first_answer_ms: float
    memory_bytes: int
    error: float


def find_model(name: str) -> Path:
    if name.endswith(".onnx"):
        return Path(name)
    if name == "lenet5":
        return ROOT / "models/lenet5/lenet5.onnx"
    command = [sys.executable, str(BENCH / "speed_models.py"), name]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT)
    return ROOT / printed.stdout.splitlines()[-1]


def random_request(
    graph: onnx.GraphProto, batch: int, length: int, random: np.random.Generator, decodes: bool
) -> Tensors:
    """An open first dim is the batch, and any other is the length."""
    constants = {tensor.name for tensor in graph.initializer}
    request = {}
    for value in (item for item in graph.input if item.name not in constants):
        tensor = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        lengths = {"input_ids": 1, "attention_mask": length + 1} if decodes else {}
        open_dims = [batch, *[lengths.get(value.name, length)] * len(tensor.shape.dim)]
        shape = [
            dim.dim_value or size for dim, size in zip(tensor.shape.dim, open_dims, strict=False)
        ]

        if dtype.kind == "f":
            request[value.name] = random.standard_normal(shape).astype(dtype)
        elif value.name == "input_ids":
            request[value.name] = random.integers(1000, 20000, shape).astype(dtype)
        else:
            request[value.name] = np.full(shape, "mask" in value.name, dtype)
    return request


def write_requests(model: Path, folder: Path, args: argparse.Namespace) -> None:
    graph = onnx.load(model, load_external_data=False).graph
    random = np.random.default_rng(0)
    for index in range(args.requests):
        batch, length = args.batch, args.length
        if args.requests > 1:
            batch, length = int(random.integers(1, 5)), int(random.integers(4, args.length + 1))
        request = random_request(graph, batch, length, random, args.tokens > 0)
        np.savez(folder / f"request{index:04}.npz", allow_pickle=False, **request)


def largest_error(answers: Path, exact_answers: Path) -> float:
    """Relative L2. NaN anywhere gives NaN."""
    actual = np.load(answers)
    errors = [
        np.linalg.norm(actual[name].astype(np.float64) - exact) / np.linalg.norm(exact)
        for name, exact in np.load(exact_answers).items()
    ]
    return float(np.max(errors))


def run_engine(engine: str, model: Path, folder: Path, args: argparse.Namespace) -> str:
    command = [sys.executable, BENCH / "cpu_turn.py", engine, model, folder]
    command += ["--threads", args.threads, "--seconds", args.seconds, "--tokens", args.tokens]
    command += ["--precision", args.precision]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{TITLES[engine]} failed on {model.name}:\n{done.stderr}")
    return done.stdout


def measure(model: Path, args: argparse.Namespace) -> dict[str, list[Turn]]:
    # The reference goes first, since the others are compared with its answers.
    turns: dict[str, list[Turn]] = {engine: [] for engine in [REFERENCE, OURS, *args.peers]}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_requests(model, folder, args)
        exact = folder / f"{REFERENCE}.npz"
        if args.exact:
            run_engine(REFERENCE, find_model(args.exact), folder, args)
            exact = exact.rename(folder / "exact.npz")

        for _ in range(args.rounds):
            for engine, taken in turns.items():
                report = json.loads(run_engine(engine, model, folder, args))
                taken.append(Turn(**report, error=largest_error(folder / f"{engine}.npz", exact)))
    return turns


def check_answers(model: Path, turns: dict[str, list[Turn]], args: argparse.Namespace) -> None:
    limit = (
        QUANTIZED_MARGIN * turns[REFERENCE][0].error if args.exact else TOLERANCES[args.precision]
    )
    for engine in [OURS] if args.exact else turns:
        for turn in turns[engine]:
            if not turn.error <= limit:
                sys.exit(f"{TITLES[engine]} is off by {turn.error:.1e} on {model.name}")


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=STANDARD_MODELS)
    parser.add_argument("--peers", nargs="+", choices=list(TITLES)[1:], default=list(TITLES)[1:])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--precision", choices=TOLERANCES, default="fp32")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--requests", type=int, default=1, help="of 1 to 4 texts, up to --length")
    parser.add_argument("--tokens", type=int, default=0, help="to decode with the model's cache")
    parser.add_argument("--exact", metavar="MODEL", help="what the model was quantised from")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each engine takes")
    parser.add_argument("--seconds", type=float, default=1, help="of timed runs in a turn")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    engines = [OURS, *args.peers]
    models = {Path(name).stem: find_model(name) for name in args.models}

    header = ["Model", *(f"{TITLES[engine]}, ms" for engine in engines), "Speed-up", "Error"]
    header += ["First answer, ms", "Memory, MB"]
    print_row(header)
    print_row(["---", *["---:"] * (len(header) - 1)])

    speedups = []
    for name, model in models.items():
        turns = measure(model, args)
        check_answers(model, turns, args)
        latency = {e: statistics.median(turn.run_ms for turn in turns[e]) for e in engines}
        first = [statistics.median(turn.first_answer_ms for turn in turns[e]) for e in engines]
        memory = [max(turn.memory_bytes for turn in turns[e]) for e in engines]
        errors = [max(turn.error for turn in turns[e]) for e in (engines if args.exact else [OURS])]
        speedups.append(min(latency[peer] for peer in args.peers) / latency[OURS])
        print_row(
            [
                name,
                *(f"{latency[engine]:.3g}" for engine in engines),
                f"{speedups[-1]:.2f}",
                " / ".join(f"{error:.1e}" for error in errors),
                " / ".join(f"{ms:.0f}" for ms in first),
                " / ".join(f"{size / 1e6:.0f}" for size in memory),
            ]
        )
    print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(speedups):.2f}")


if __name__ == "__main__":
    main()
