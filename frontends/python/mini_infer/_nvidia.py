"""CUDA's libraries from NVIDIA's wheels.

A process gets one library of each name, the first to be loaded. PyTorch and JAX need the versions
in the wheels that came with them, so the CUDA packs must not bring in the system's before them.
"""

import ctypes
import functools
import os
import sys
from pathlib import Path

# Those that the packs link, each after the ones that it needs. The packs load the others, such as
# cuDNN, when a model needs them, from the wheels beside that of CUDA's runtime.
_LIBRARIES = ("libcudart", "libcublasLt", "libcublas")


def wheel_libraries() -> list[Path]:
    """Of several with one name, the one that Python's search path has first."""
    found: dict[str, Path] = {}
    for library in _LIBRARIES:
        for folder in sys.path:
            for path in sorted(Path(folder).glob(f"nvidia/*/lib/{library}.so.*")):
                found.setdefault(path.name, path.absolute())
    return list(found.values())


def _is_loaded(name: str) -> bool:
    try:
        ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


@functools.cache
def load_wheel_libraries() -> None:
    """Call it before the CUDA packs are loaded. A library that the process has already stays."""
    for path in wheel_libraries():
        if not _is_loaded(path.name):
            ctypes.CDLL(str(path))
