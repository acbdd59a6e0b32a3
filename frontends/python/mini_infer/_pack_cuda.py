"""Makes PyTorch, CuPy and Triton queue their work on the engine's stream."""

import ctypes
import functools
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress

from mini_infer import _core

# The back end wants to be asked by its own version, and a stream is the same in all of them.
_CUDA_VERSIONS = range(12, 20)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def current_gpu() -> int:
    """In a plugin's callback, it is the plan's."""
    gpu = ctypes.c_int()
    if status := _driver().cuCtxGetDevice(ctypes.byref(gpu)):
        raise RuntimeError(f"cuCtxGetDevice failed with {status}")
    return gpu.value


def _stream_of(call: _core.CallAccess) -> int:
    for version in _CUDA_VERSIONS[:-1]:
        with suppress(_core.Refusal):
            return call.handle("stream", version)
    return call.handle("stream", _CUDA_VERSIONS[-1])


def on_engines_stream(
    run: Callable[[_core.CallAccess], None], gpu: int
) -> Callable[[_core.CallAccess], None]:
    """Triton takes PyTorch's current stream."""

    def run_on_stream(call: _core.CallAccess) -> None:
        stream = _stream_of(call)
        with ExitStack() as scopes:
            if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
                scopes.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(stream, gpu)))
            if cupy := sys.modules.get("cupy"):
                scopes.enter_context(cupy.cuda.ExternalStream(stream, gpu))
            run(call)

        # Its first work would have gone to another stream, and so out of order.
        if sys.modules.get("torch") is not torch or sys.modules.get("cupy") is not cupy:
            raise RuntimeError("import PyTorch or CuPy at the top of the file, not in the function")

    return run_on_stream
