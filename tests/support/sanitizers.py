"""Under the asan and tsan presets, CTest preloads the sanitizer's runtime into this Python."""

import multiprocessing
import os
import sys

import pytest

from support.engine import PREFIX

SANITIZER = os.environ.get("MINI_INFER_SANITIZER")

_VARIABLES = ("LD_PRELOAD", "ASAN_OPTIONS", "TSAN_OPTIONS") if SANITIZER else ()

# For a process that loads the host without being linked with the runtime.
PRELOAD = {name: os.environ.pop(name) for name in _VARIABLES}

# A finding must not look like a refusal, whose status is 1, nor hide a pack's deliberate crash.
if SANITIZER:
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
        os.environ[name] = "exitcode=66:handle_segv=0:allocator_may_return_null=1"

# Every Python that a test starts must preload the runtime too, as the build's launcher does.
PLAIN_PYTHON = sys.executable
if SANITIZER:
    sys.executable = str(PREFIX / "python/interpreter")
    multiprocessing.set_executable(sys.executable)

measures_memory = pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer holds on to memory")
