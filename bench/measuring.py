"""How the benchmarks take times, memory and errors. It imports no engine."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Tensors = dict[str, npt.NDArray[Any]]


def time_calls(call: Callable[[], object], seconds: float) -> list[float]:
    """At least one call is made."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def memory_bytes(field: str) -> int:
    """Unlike getrusage, this does not count what the parent process held before the exec."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def relative_error(actual: npt.NDArray[Any], expected: npt.NDArray[Any]) -> float:
    """In the L2 norm. NaN anywhere gives NaN, so test it with `not error <= limit`."""
    exact = expected.astype(np.float64)
    return float(np.linalg.norm(actual - exact) / np.linalg.norm(exact))
