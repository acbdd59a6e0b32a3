"""Runs model files that others wrote beside ONNX Runtime, and prints a Markdown table.

    scripts/with-clients python bench/real_files.py             gets, checks and times them all
    python bench/real_files.py 'minilm*' piper                  some of them; see --list
    python bench/real_files.py --check-only --device cuda       only the answers, on a GPU

Files are kept in --folder. Once they are there, only NumPy, Pillow, onnx and the two engines are
needed. The status is 1 if any file does not load or does not agree.

real_file_check.py says what agreeing means. Only a file that agrees is timed, and only on the CPU,
by the method of cpu.py. A decoder is timed on the token that follows a prompt of 32.
"""

import argparse
import os
import statistics
import sys
import tempfile
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path

import cpu
import numpy as np
import onnxruntime
from real_file_check import check
from real_file_list import FILES, RealFile

import mini_infer


def summary(error: Exception) -> str:
    """On one line, and without the list of packs that follows missing operators."""
    return " ".join(str(error).partition("folders searched")[0].split())


def time_turns(file: RealFile, args: argparse.Namespace) -> tuple[list[float], list[float]]:
    """Ours and ONNX Runtime's, in milliseconds."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as cleanup:
        folder = Path(name)
        np.savez(folder / "request.npz", allow_pickle=False, **file.feeds(args.folder, 1)[0])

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

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # For the processes that it starts.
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
            agrees, cells = verdict.holds, [str(verdict)]
        except mini_infer.Error as error:
            agrees, cells = False, [f"NO: {summary(error)}"]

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
        slowest = min(speedups, key=speedups.__getitem__)
        mean = statistics.geometric_mean(speedups.values())
        print(f"Geometric mean of their speed-ups: {mean:.2f}")
        print(f"The least: {speedups[slowest]:.2f}, for {slowest}")
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
