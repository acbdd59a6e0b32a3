"""Looks for speed traps: times single operators on the CPU beside ONNX Runtime.

    python bench/operators.py [PATTERN]

The exit status is 1 if an answer differs, or if an operator takes ten times as long.
"""

import argparse
import re
import statistics
import sys

import numpy as np
import onnx
from cpu_peer import open_peer
from measuring import time_calls
from operator_cases import Case, all_cases

import mini_infer

OPSET = 21
THREADS = 2
SECONDS = 0.1
TRAP = 10


def make_model(case: Case) -> bytes:
    """The first input is fed, and the others are constants."""
    names = [f"x{i}" if value is not None else "" for i, value in enumerate(case.inputs)]
    outputs = [f"y{i}" for i in range(case.outputs)]
    fed, *constants = (
        onnx.numpy_helper.from_array(np.asarray(value), name)
        for name, value in zip(names, case.inputs, strict=True)
        if name
    )
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(case.op, names, outputs, **case.attributes)],
        case.op,
        [onnx.helper.make_tensor_value_info(fed.name, fed.data_type, fed.dims)],
        [onnx.helper.make_empty_tensor_value_info(name) for name in outputs],
        constants,
    )
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    return bytes(
        onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    )


def measure(case: Case) -> tuple[float, float]:
    """Our time and the peer's, in ms."""
    model, feed = make_model(case), {"x0": case.inputs[0]}
    ours = mini_infer.InferenceSession(model, threads=THREADS)
    # Ours goes first, since the peer's threads spin for a while after a run.
    our_times = time_calls(lambda: ours.run(None, feed), SECONDS)
    peer = open_peer(model, THREADS)
    their_times = time_calls(lambda: peer.run(None, feed), SECONDS)

    for actual, expected in zip(ours.run(None, feed), peer.run(None, feed), strict=True):
        wanted = expected.astype(np.float64)
        limit = 1e-2 if expected.dtype == np.float16 else 1e-4
        # np.linalg.norm would wake the threads of BLAS, which then spin through the next case.
        if not np.square(actual - wanted).sum() <= limit**2 * np.square(wanted).sum():
            sys.exit(f"{case} differs from ONNX Runtime's answer")
    return statistics.median(our_times) * 1000, statistics.median(their_times) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="", help="only operators whose name matches")
    args = parser.parse_args()

    ratios = []
    for case in all_cases():
        if re.search(args.pattern, case.op):
            ours, theirs = measure(case)
            ratios.append(ours / theirs)
            print(f"{ratios[-1]:6.2f} {ours:9.3f} ms {theirs:9.3f} ms  {case}", flush=True)

    mean = statistics.geometric_mean(ratios)
    print(f"{len(ratios)} cases take {mean:.2f} of the peer's time, and at worst {max(ratios):.1f}")
    sys.exit(1 if max(ratios) >= TRAP else 0)


if __name__ == "__main__":
    main()
