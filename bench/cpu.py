"""Times Mini-Infer on the CPU beside ONNX Runtime and OpenVINO, and prints a Markdown table.

    python bench/cpu.py                                 the standard models
    python bench/cpu.py wide                            those of wide_set.py
    python bench/cpu.py resnet50 my_model.onnx --batch 8 --threads 1
    python bench/cpu.py minilm --requests 500           random batches and lengths
    python bench/cpu.py gpt2_cached --tokens 64         per token, after --length tokens
    python bench/cpu.py resnet50_int8 --exact resnet50  a quantised model

A model is a file, or a name that speed_models.py exports, which needs PyTorch. The engines take
turns, each from Python in its own process. A time counts only if that process's answers are right.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import wide_set
from measuring import Tensors, relative_error

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent

OURS = "mini_infer"
REFERENCE = "onnxruntime"
TITLES = {OURS: "Mini-Infer", REFERENCE: "ONNX Runtime", "openvino": "OpenVINO"}
STANDARD_MODELS = [
    "lenet5",
    "resnet18",
    "resnet50",
    "mobilenet_v2",
    "vit_b16",
    "bert_base",
    "minilm",
    "gpt2",
]

# Relative L2 error.
TOLERANCES = {"fp32": 1e-4, "bf16": 5e-2}
# A quantised model may be this many times as far from the exact answer as in ONNX Runtime.
QUANTIZED_MARGIN = 1.2


@dataclass(frozen=True)
class Result:
    """What one process measured."""

    turns_ms: list[float]
    first_answer_ms: float
    memory_bytes: int
    error: float


def find_model(name: str, args: argparse.Namespace) -> Path:
    if name.endswith(".onnx"):
        return Path(name)
    if name == "lenet5":
        return ROOT / "models/lenet5/lenet5.onnx"
    command = [sys.executable, str(BENCH / "speed_models.py"), name, "--batch", str(args.batch)]
    command += ["--random-weights"] * args.random_weights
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
    errors = [relative_error(actual[name], exact) for name, exact in np.load(exact_answers).items()]
    return float(np.max(errors))


class Contestant:
    """An engine's process. Between its turns it is stopped, so that no thread of it spins."""

    def __init__(self, engine: str, model: Path, folder: Path, args: argparse.Namespace) -> None:
        command = [sys.executable, BENCH / "cpu_turn.py", engine, model, folder]
        command += ["--threads", args.threads, "--seconds", args.seconds, "--tokens", args.tokens]
        command += ["--precision", args.precision, "--turns", args.turns]
        self.what = f"{TITLES[engine]} on {model.name}"
        self.answers = folder / f"{engine}.npz"
        self.process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.first_answer_ms = self.read_and_stop()
        self.turns_ms: list[float] = []

    def read_and_stop(self) -> float:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"{self.what} failed")
        self.process.send_signal(signal.SIGSTOP)
        return float(line)

    def take_turn(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        print(file=self.process.stdin, flush=True)
        self.turns_ms.append(self.read_and_stop())

    def finish(self, exact_answers: Path) -> Result:
        self.process.send_signal(signal.SIGCONT)
        memory = int(self.process.communicate()[0])
        error = largest_error(self.answers, exact_answers)
        return Result(self.turns_ms, self.first_answer_ms, memory, error)


def measure(model: Path, args: argparse.Namespace) -> dict[str, Result]:
    with tempfile.TemporaryDirectory() as name, ExitStack() as cleanup:
        folder = Path(name)
        write_requests(model, folder, args)
        exact = folder / f"{REFERENCE}.npz"
        if args.exact:
            Contestant(REFERENCE, find_model(args.exact, args), folder, args).finish(exact)
            exact = exact.rename(folder / "exact.npz")

        # The reference ends first, since the others are compared with its answers.
        contestants = {}
        for engine in dict.fromkeys([REFERENCE, OURS, *args.peers]):
            contestants[engine] = Contestant(engine, model, folder, args)
            cleanup.callback(contestants[engine].process.kill)
        for _ in range(args.turns):
            for engine in [OURS, *args.peers]:
                contestants[engine].take_turn()
        return {engine: each.finish(exact) for engine, each in contestants.items()}


def wrong_peers(model: Path, results: dict[str, Result], args: argparse.Namespace) -> set[str]:
    """Their times do not count. A wrong answer of ours ends the benchmark."""
    limit = (
        QUANTIZED_MARGIN * results[REFERENCE].error if args.exact else TOLERANCES[args.precision]
    )
    wrong = {engine for engine, result in results.items() if not result.error <= limit}
    if OURS in wrong or wrong >= set(args.peers):
        errors = ", ".join(f"{TITLES[engine]} by {results[engine].error:.1e}" for engine in wrong)
        sys.exit(f"On {model.name}, these are off: {errors}")
    return wrong


def speedup(ours: Result, peer: Result) -> float:
    """Turn by turn, since a shared machine's speed drifts."""
    return statistics.median(b / a for a, b in zip(ours.turns_ms, peer.turns_ms, strict=True))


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
    parser.add_argument("--turns", type=int, default=25, help="that each engine takes")
    parser.add_argument("--seconds", type=float, default=0.1, help="of timed runs in a turn")
    parser.add_argument("--random-weights", action="store_true", help="needs no model hub")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    engines = [OURS, *args.peers]
    models = {Path(name).stem: find_model(name, args) for name in wide_set.expand(args.models)}

    header = ["Model", *(f"{TITLES[engine]}, ms" for engine in engines), "Speed-up", "Error"]
    header += ["First answer, ms", "Memory, MB"]
    print_row(header)
    print_row(["---", *["---:"] * (len(header) - 1)])

    speedups = []
    for name, model in models.items():
        results = measure(model, args)
        wrong = wrong_peers(model, results, args)
        ours, *_ = sides = [results[engine] for engine in engines]
        speedups.append(min(speedup(ours, results[peer]) for peer in set(args.peers) - wrong))
        times = {engine: f"{statistics.median(results[engine].turns_ms):.3g}" for engine in engines}
        print_row(
            [
                name,
                *(times | dict.fromkeys(wrong, "wrong")).values(),
                f"{speedups[-1]:.2f}",
                " / ".join(f"{side.error:.1e}" for side in (sides if args.exact else [ours])),
                " / ".join(f"{side.first_answer_ms:.0f}" for side in sides),
                " / ".join(f"{side.memory_bytes / 1e6:.0f}" for side in sides),
            ]
        )
    print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(speedups):.2f}")


if __name__ == "__main__":
    main()
