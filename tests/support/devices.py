"""Devices and precisions to parametrise over. Each is a dict of settings."""

import functools
import platform
import shutil
import subprocess

import pytest


@functools.cache
def has_gpu():
    """Asks the driver, not the engine, so that a broken back end fails instead of skipping."""
    tool = shutil.which("nvidia-smi")
    return bool(tool) and subprocess.run([tool, "-L"], capture_output=True).returncode == 0


needs_gpu = pytest.mark.gpu

_IS_ARM = platform.machine() == "aarch64"

# The values of MINI_INFER_CPU_ISA.
INSTRUCTION_SETS = ["baseline", "dotprod"] if _IS_ARM else ["baseline", "avx2", "avx512"]

CPU_TARGETS = [pytest.param({"device": "cpu", "precision": "fp32"}, id="cpu")]

CUDA_TARGETS = [
    pytest.param(
        {"device": "cuda", "precision": precision}, id=f"cuda-{precision}", marks=needs_gpu
    )
    for precision in ("fp32", "tf32", "fp16", "bf16")
]

TARGETS = CPU_TARGETS + CUDA_TARGETS
