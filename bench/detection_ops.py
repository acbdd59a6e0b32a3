"""Times the detection plugins beside torchvision and Transformers. See docs/detection-ops.md."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from detection_cases import CASES

import mini_infer

TOLERANCE = 1e-4


def median_seconds(run: Callable[[], object], seconds: float) -> float:
    times = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1, help="for each measurement")
    parser.add_argument("names", nargs="*", help="of cases. By default, all")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)

    for make_case in CASES:
        if options.names and make_case.__name__ not in options.names:
            continue
        case = make_case()
        session = mini_infer.InferenceSession(case.model(), threads=options.threads)
        run = partial(session.run, None, case.inputs)

        expected = case.run_peer()
        error = np.linalg.norm(run()[0] - expected) / np.linalg.norm(expected)
        if not error <= TOLERANCE:
            sys.exit(f"{make_case.__name__} is wrong by {error:.1e}")

        ours, peer = (median_seconds(each, options.seconds) for each in (run, case.run_peer))
        print(
            f"{make_case.__name__:24}{ours * 1e3:9.2f} ms, {peer / ours:5.2f}x as fast as the peer"
        )


if __name__ == "__main__":
    main()
