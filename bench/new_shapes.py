"""What a new shape costs: runs a text encoder on random batches and lengths, each three times.

    python bench/new_shapes.py out/models/minilm.onnx --device cuda --precision fp16

The answer at every tenth shape is checked against ONNX Runtime's.
"""

import argparse
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pynvml
from cpu_turn import Tensors, memory_bytes

import mini_infer

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
LARGEST_BATCH = 8
LONGEST_TEXT = 128
REPORTS = 4


def random_requests(count: int) -> list[Tensors]:
    """No shape comes twice."""
    random = np.random.default_rng(0)
    requests = []
    for index in random.choice(LARGEST_BATCH * LONGEST_TEXT, count, replace=False):
        tokens = random.integers(1000, 20000, np.add(divmod(index, LONGEST_TEXT), 1))
        requests.append(
            {
                "input_ids": tokens,
                "attention_mask": np.ones_like(tokens),
                "token_type_ids": np.zeros_like(tokens),
            }
        )
    return requests


def gpu_bytes() -> int:
    pynvml.nvmlInit()
    users = pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0))
    return sum(user.usedGpuMemory for user in users if user.pid == os.getpid())


def milliseconds(session: mini_infer.InferenceSession, request: Tensors) -> float:
    start = time.perf_counter()
    session.run(None, request)
    return (time.perf_counter() - start) * 1000


def check_answers(args: argparse.Namespace, requests: list[Tensors]) -> None:
    onnxruntime.disable_telemetry_events()
    peer = onnxruntime.InferenceSession(args.model, providers=["CPUExecutionProvider"])
    session = mini_infer.InferenceSession(args.model, device=args.device, precision=args.precision)
    for request in requests:
        expected = peer.run(None, request)[0].astype(np.float64)
        error = np.linalg.norm(session.run(None, request)[0] - expected) / np.linalg.norm(expected)
        if not error <= TOLERANCES[args.precision]:
            sys.exit(f"off by {error:.1e} at the shape {request['input_ids'].shape}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=TOLERANCES, default="fp32")
    parser.add_argument("--shapes", type=int, default=1000)
    args = parser.parse_args()

    requests = random_requests(args.shapes)
    session = mini_infer.InferenceSession(args.model, device=args.device, precision=args.precision)
    extras, memory = [], []
    for done, request in enumerate(requests, 1):
        # On a device, the second run is recorded and the third is the first replay.
        first, *later = (milliseconds(session, request) for _ in range(3))
        extras.append(first - min(later))
        if done % (args.shapes // REPORTS) == 0:
            on_gpu = f", GPU {gpu_bytes() / 1e6:.0f} MB" if args.device != "cpu" else ""
            memory.append(f"{done} shapes: peak RSS {memory_bytes('VmHWM') / 1e6:.0f} MB{on_gpu}")

    # Last, so that the peer's memory is not counted.
    check_answers(args, requests[::10])
    print(
        f"A first run takes {statistics.median(extras):.2f} ms more than a repeated one (median); "
        f"{np.percentile(extras, 95):.2f} ms at the 95th percentile",
        *memory,
        sep="\n",
    )


if __name__ == "__main__":
    main()
