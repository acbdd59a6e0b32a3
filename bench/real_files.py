"""Runs model files that others wrote beside ONNX Runtime, and prints a Markdown table.

    scripts/with-clients python bench/real_files.py             gets, checks and times them all
    python bench/real_files.py 'minilm*' piper                  some of them; see --list
    python bench/real_files.py --check-only --device cuda       only the answers, on a GPU

Files are kept in --folder. Once they are there, only NumPy, Pillow, onnx and the two engines are
needed. The status is 1 if any file does not load or does not agree.

The oracle is ONNX Runtime on the CPU, and an error is the relative L2 error of the worst output.
A file agrees if its error is within 1e-4. Rounding can make that impossible for any engine, and
then one of two other rules applies, which the table names:

  rounded   The file was quantised from a float model that is here too. Our answer is at most 1.2
            times as far from that model's as ONNX Runtime's is.
  unstable  ONNX Runtime's own answer moves by more than 1e-4 when the last bits of the inputs
            change. Our error is at most twice that movement.

Only a file that agrees is timed, and only on the CPU, by the method of cpu.py.
"""

import argparse
import os
import statistics
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import cpu
import numpy as np
import onnxruntime
from cpu_turn import Tensors
from real_file_list import FILES, RealFile

import mini_infer

TOLERANCE = cpu.TOLERANCES["fp32"]
UNSTABLE_MARGIN = 2
TRIALS = 3  # Sets of inputs for each file.


@dataclass(frozen=True)
class Verdict:
    error: float
    limit: float = TOLERANCE
    rule: str = ""

    def holds(self) -> bool:
        return self.error <= self.limit

    def __str__(self) -> str:
        rule = f", {self.rule}: up to {self.limit:.1e}" if self.rule else ""
        return f"{'yes' if self.holds() else 'NO'} ({self.error:.1e}{rule})"


def distance(actual: Any, expected: Any) -> float:
    """Relative L2, and infinite for another type or shape, or for a NaN."""
    if isinstance(expected, dict):
        if actual.keys() != expected.keys():
            return np.inf
        return distance(*(np.array([one[key] for key in expected]) for one in (actual, expected)))
    if isinstance(expected, list):
        return max(map(distance, actual, expected)) if len(actual) == len(expected) else np.inf
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return np.inf

    expected = expected.astype(np.float64)
    error = np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def oracle_of(path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def answers(session: Any, feeds: list[Tensors]) -> list[list[Any]]:
    return [session.run(None, feed) for feed in feeds]


def mean_distance(actual: list[list[Any]], expected: list[list[Any]]) -> float:
    """Over the sets of inputs, since rounding errors are a matter of chance."""
    return statistics.fmean(map(distance, actual, expected))


def nudged(feed: Tensors, random: np.random.Generator) -> Tensors:
    """Each float moves to one of its two neighbours."""
    return {
        name: np.nextafter(array, random.choice(np.array([-np.inf, np.inf], "f"), array.shape))
        if array.dtype == np.float32
        else array
        for name, array in feed.items()
    }


def check(file: RealFile, folder: Path, device: str = "cpu") -> Verdict:
    random = np.random.default_rng(0)
    feeds = [file.inputs(random) for _ in range(TRIALS)]
    ours = answers(mini_infer.InferenceSession(file.get(folder), device=device), feeds)
    oracle = oracle_of(file.get(folder))
    theirs = answers(oracle, feeds)

    plain = Verdict(distance(ours, theirs))
    if plain.holds():
        return plain

    if file.exact:
        exact = answers(oracle_of(file.exact.get(folder)), feeds)
        limit, rule = cpu.QUANTIZED_MARGIN * mean_distance(theirs, exact), "rounded"
        error = mean_distance(ours, exact)
    else:
        moved = answers(oracle, [nudged(feed, random) for feed in feeds])
        movement = mean_distance(moved, theirs)
        limit, rule = UNSTABLE_MARGIN * movement if movement > TOLERANCE else np.inf, "unstable"
        error = mean_distance(ours, theirs)
    return Verdict(error, limit, rule) if np.isfinite(limit) else plain


def time_turns(file: RealFile, args: argparse.Namespace) -> tuple[list[float], list[float]]:
    """Ours and ONNX Runtime's, in milliseconds."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as cleanup:
        folder = Path(name)
        np.savez(
            folder / "request.npz", allow_pickle=False, **file.inputs(np.random.default_rng(0))
        )

        contestants = []
        for engine in (cpu.OURS, cpu.REFERENCE):
            contestants.append(cpu.Contestant(engine, file.get(args.folder), folder, args))
            cleanup.callback(contestants[-1].process.kill)
        for _ in range(args.turns):
            for contestant in contestants:
                contestant.take_turn()
        return contestants[0].turns_ms, contestants[1].turns_ms


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=["*"], help="with a shell's wildcards")
    parser.add_argument("--list", action="store_true", help="print the names, and stop")
    parser.add_argument("--check-only", action="store_true", help="time nothing")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--folder", type=Path, default=cpu.ROOT / "out/real_files")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=9, help="that each engine takes")
    parser.add_argument("--seconds", type=float, default=0.1, help="of timed runs in a turn")
    parser.set_defaults(precision="fp32", tokens=0)

    args = parser.parse_args()
    for pattern in args.names:
        if not any(fnmatch(file.name, pattern) for file in FILES):
            parser.error(f"no file is called {pattern!r}: see --list")
    return args


def main() -> None:
    args = parse_arguments()
    files = [file for file in FILES if any(fnmatch(file.name, each) for each in args.names)]
    if args.list:
        print(*(file.name for file in files), sep="\n")
        return

    onnxruntime.disable_telemetry_events()
    for file in files:
        file.get(args.folder)

    times = args.device == "cpu" and not args.check_only
    timings = ["Mini-Infer, ms", "ONNX Runtime, ms", "Speed-up"] if times else []
    cpu.print_row(["File", "Agrees (error)", *timings])
    cpu.print_row(["---", "---", *["---:"] * len(timings)])

    failures, speedups = [], {}
    for file in files:
        try:
            verdict = check(file, args.folder, args.device)
            agrees, cells = verdict.holds(), [str(verdict)]
        except mini_infer.Error as error:
            agrees, cells = False, [f"NO: {' '.join(str(error).split())}"]

        if not agrees:
            failures.append(file.name)
        elif times:
            ours, theirs = time_turns(file, args)
            speedups[file.name] = statistics.median(np.divide(theirs, ours).tolist())
            cells += [f"{statistics.median(side):.3g}" for side in (ours, theirs)]
            cells += [f"{speedups[file.name]:.2f}"]
        cpu.print_row([file.name, *cells])

    print(f"\n{len(files) - len(failures)} of {len(files)} files load and agree.")
    if speedups:
        mean, slowest = (
            statistics.geometric_mean(speedups.values()),
            min(speedups, key=speedups.__getitem__),
        )
        print(f"Geometric mean of their speed-ups: {mean:.2f}")
        print(f"The least: {speedups[slowest]:.2f}, for {slowest}")
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
