"""Times the detection plugins beside torchvision and Transformers. See docs/detection-ops.md."""

import argparse
import ctypes
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from detection_cases import CASES, Case
from measuring import time_calls

import mini_infer

TOLERANCE = 1e-4
TURNS = 5


def keep_freed_memory() -> None:
    """Or PyTorch's large temporaries on the CPU would cost page faults in every run."""
    trim_threshold, most_mappings = -1, -4  # glibc's M_TRIM_THRESHOLD and M_MMAP_MAX
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, -1)
    libc.mallopt(most_mappings, 0)


def time_in_turns(runs: Sequence[Callable[[], Any]], seconds: float) -> tuple[float, float]:
    """Our time and the speed-up, turn by turn, since a shared machine's speed drifts."""
    turns = np.array(
        [[np.median(time_calls(run, seconds / TURNS)) for run in runs] for _ in range(TURNS)]
    )
    ours, peer = turns.T
    return float(np.median(ours)), float(np.median(peer / ours))


def runs_of(case: Case, device: str, threads: int) -> tuple[Callable[[], Any], Callable[[], Any]]:
    """Ours and the peer's. The tensors are on the device, and each run waits for its result."""
    tensors = case.tensors(device)
    session = mini_infer.InferenceSession(
        case.model(), device=device, threads=threads, cpu_fallback="error"
    )
    output = torch.zeros_like(case.peer(*tensors.values()), memory_format=torch.contiguous_format)
    binding = session.io_binding()
    binding.bind_ortvalue_output("y", mini_infer.OrtValue.from_dlpack(output))
    for name, tensor in tensors.items():
        binding.bind_ortvalue_input(name, mini_infer.OrtValue.from_dlpack(tensor))

    def ours() -> Any:
        session.run_with_iobinding(binding)
        return output

    def peer() -> Any:
        result = case.peer(*tensors.values())
        if device == "cuda":
            torch.cuda.synchronize()
        return result

    return ours, peer


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=3, help="for each side of a case")
    parser.add_argument("names", nargs="*", help="of cases. By default, all")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    keep_freed_memory()

    for make_case in CASES:
        if options.names and make_case.__name__ not in options.names:
            continue
        runs = runs_of(make_case(), options.device, options.threads)
        actual, expected = (run().cpu().numpy() for run in runs)
        error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        if not error <= TOLERANCE:
            sys.exit(f"{make_case.__name__} is wrong by {error:.1e}")

        ours, speedup = time_in_turns(runs, options.seconds)
        print(f"{make_case.__name__:24}{ours * 1e3:9.3f} ms, {speedup:5.2f}x as fast as the peer")


if __name__ == "__main__":
    main()
