"""What sizes that change cost, for a text encoder with BERT's inputs and nothing in its config.

    python bench/new_shapes.py out/models/minilm.onnx --device cuda --precision fp16

It times random batches and lengths against one middling shape, and an open model against one that
was told its sizes. With --shapes 10000 it also watches the memory over that many shapes. The
answers are checked against ONNX Runtime's.
"""

import argparse
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from cpu_peer import open_peer
from measuring import Tensors, memory_bytes, relative_error

import mini_infer

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}
BATCHES = range(1, 9)
LENGTHS = range(8, 129)
MIDDLING = (4, 68)
TOLD = [(1, 20), MIDDLING, (8, 128), (24, 100)]
LONGEST_TEXT = 512
ROUNDS = 5
RANDOM_ROUNDS = 15

random = np.random.default_rng(0)


def request_of(batch: int, length: int) -> Tensors:
    tokens = random.integers(1000, 20000, (batch, length))
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }


def random_requests(count: int) -> list[Tensors]:
    return [request_of(random.choice(BATCHES), random.choice(LENGTHS)) for _ in range(count)]


def open_session(args: argparse.Namespace, **settings: Any) -> mini_infer.InferenceSession:
    return mini_infer.InferenceSession(
        args.model, device=args.device, precision=args.precision, **settings
    )


def milliseconds(session: mini_infer.InferenceSession, requests: list[Tensors]) -> list[float]:
    times = []
    for request in requests:
        start = time.perf_counter()
        session.run(None, request)
        times.append((time.perf_counter() - start) * 1000)
    return times


def compare_with_fixed_shape(session: mini_infer.InferenceSession, count: int) -> None:
    """A device records the shapes that come back, so the first rounds differ from the last."""
    changing, fixed = [], []
    for _ in range(RANDOM_ROUNDS):
        changing.append(milliseconds(session, random_requests(count)))
        fixed.append(statistics.median(milliseconds(session, [request_of(*MIDDLING)] * count)))

    means = np.mean(changing, axis=1)
    print(f"{MIDDLING}: {statistics.median(fixed):.3f} ms")
    print(f"Random shapes, the mean of each {count} requests:", *(f"{ms:.3f}" for ms in means))
    for name, part in (("first", slice(ROUNDS)), ("last", slice(-ROUNDS, None))):
        print(f"Ratio in the {name} {ROUNDS} rounds: {np.mean((means / fixed)[part]):.2f}")
    print(f"The slowest request took {np.max(changing):.2f} ms")
    print_memory("Random shapes", session)


def compare_with_told_sizes(session: mini_infer.InferenceSession, args: argparse.Namespace) -> None:
    names = session.get_inputs()[0].shape
    for shape in TOLD:
        dims = {name: {"opt": size} for name, size in zip(names, shape, strict=True)}
        sessions = [session, open_session(args, dims=dims)]
        requests = [request_of(*shape)] * max(args.requests // ROUNDS, 3)

        rounds = [
            [statistics.median(milliseconds(each, requests)) for each in sessions]
            for _ in range(ROUNDS)
        ]
        ours, theirs = np.median(rounds, axis=0)
        print(f"{shape}: open {ours:.3f} ms, told {theirs:.3f} ms. Ratio {ours / theirs:.2f}")


def gpu_bytes() -> int:
    import pynvml  # Only where there is a GPU.

    pynvml.nvmlInit()
    users = pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0))
    return sum(user.usedGpuMemory for user in users if user.pid == os.getpid())


def print_memory(label: str, session: mini_infer.InferenceSession) -> None:
    on_gpu = "" if session.get_devices() == ["cpu"] else f", GPU {gpu_bytes() / 1e6:.0f} MB"
    print(f"{label}: peak RSS {memory_bytes('VmHWM') / 1e6:.0f} MB{on_gpu}")


def watch_memory(session: mini_infer.InferenceSession, args: argparse.Namespace) -> None:
    """No shape comes twice."""
    for done, index in enumerate(random.permutation(args.shapes), 1):
        batch, length = divmod(index, LONGEST_TEXT)
        session.run(None, request_of(batch + 1, length + 1))
        if done % (args.shapes // 4) == 0:
            print_memory(f"{done} shapes that never repeat", session)


def check_answers(session: mini_infer.InferenceSession, args: argparse.Namespace) -> None:
    peer = open_peer(args.model)
    for request in random_requests(args.requests // 10) + [request_of(*each) for each in TOLD]:
        error = relative_error(session.run(None, request)[0], peer.run(None, request)[0])
        if not error <= TOLERANCES[args.precision]:
            sys.exit(f"off by {error:.1e} at the shape {request['input_ids'].shape}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=TOLERANCES, default="fp32")
    parser.add_argument("--requests", type=int, default=500, help="in each round")
    parser.add_argument("--shapes", type=int, default=0)
    args = parser.parse_args()

    start = time.perf_counter()
    session = open_session(args)
    print(f"Loading took {time.perf_counter() - start:.2f} s")

    session.run(None, request_of(BATCHES[-1], LENGTHS[-1]))
    print_memory("One shape", session)
    compare_with_fixed_shape(session, args.requests)
    if args.shapes > 0:
        watch_memory(session, args)
    compare_with_told_sizes(session, args)

    # Last, so that the peer's memory is not counted.
    check_answers(session, args)
    print("The answers are ONNX Runtime's")


if __name__ == "__main__":
    main()
