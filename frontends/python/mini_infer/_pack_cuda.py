"""Makes PyTorch, CuPy and Triton queue their work on the engine's stream."""

import ctypes
import functools
import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

from mini_infer import _core


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def current_gpu() -> int:
    """In a plugin's callback, it is the plan's."""
    gpu = ctypes.c_int()
    if status := _driver().cuCtxGetDevice(ctypes.byref(gpu)):
        raise RuntimeError(f"cuCtxGetDevice failed with {status}")
    return gpu.value


def _for_cupy(cupy: Any, stream: int, gpu: int) -> Any:
    """CuPy 14 warns of the only way that CuPy 13 has."""
    if hasattr(cupy.cuda.Stream, "from_external"):
        return cupy.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, stream)))
    return cupy.cuda.ExternalStream(stream, gpu)


def on_engines_stream(
    run: Callable[[_core.CallAccess], None], gpu: int
) -> Callable[[_core.CallAccess], None]:
    """Triton takes PyTorch's current stream."""

    def run_on_stream(call: _core.CallAccess) -> None:
        stream = call.handle("driver_stream", 1)
        with ExitStack() as scopes:
            if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
                scopes.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(stream, gpu)))
            if cupy := sys.modules.get("cupy"):
                scopes.enter_context(_for_cupy(cupy, stream, gpu))
            run(call)

        # Its first work would have gone to another stream, and so out of order.
        if sys.modules.get("torch") is not torch or sys.modules.get("cupy") is not cupy:
            raise RuntimeError("import PyTorch or CuPy at the top of the file, not in the function")

    return run_on_stream
