"""The CUDA packs take their libraries from NVIDIA's wheels, which PyTorch needs as they are."""

import importlib.util
import os
import subprocess
import sys

import pytest
from support import PACK_DIR, ROOT, needs_gpu

pytestmark = pytest.mark.skipif(
    not (PACK_DIR / "cuda_backend.so").exists(), reason="the CUDA packs were not built"
)

LENET = str(ROOT / "models/lenet5/lenet5.onnx")

PRINT_CUDNN = """
print(*{line.split()[-1] for line in open("/proc/self/maps") if "/libcudnn.so" in line})
"""


def run_python(program, *search_path):
    folders = os.pathsep.join([*map(str, search_path), os.environ["PYTHONPATH"]])
    done = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | {"PYTHONPATH": folders},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.fixture
def cudnn(tmp_path):
    """A stand-in for the library of a wheel that is installed in tmp_path."""
    library = tmp_path / "nvidia/cudnn/lib/libcudnn.so.9"
    library.parent.mkdir(parents=True)
    command = ["cc", "-shared", "-Wl,-soname,libcudnn.so.9", "-o", library, "-x", "c", os.devnull]
    subprocess.run(command, check=True)
    return library


@pytest.mark.parametrize(
    "use",
    [
        "mini_infer.get_available_providers()",
        f"mini_infer.InferenceSession({LENET!r}, device='cuda')",
        f"mini_infer.InferenceSession({LENET!r}, devices=['cuda:0', 'cuda:0'])",
        f"mini_infer.InferenceSession({str(ROOT / 'configs/lenet5_cuda.yaml')!r})",
    ],
)
def test_the_wheel_comes_before_the_system(use, cudnn, tmp_path):
    program = f"import contextlib, mini_infer\nwith contextlib.suppress(mini_infer.Error): {use}"
    assert run_python(program + PRINT_CUDNN, tmp_path) == [str(cudnn)]


def test_the_cpu_loads_no_wheel(cudnn, tmp_path):
    program = f"import mini_infer\nsession = mini_infer.InferenceSession({LENET!r})"
    assert run_python(program + PRINT_CUDNN, tmp_path) == []


def test_a_library_that_is_loaded_already_gets_no_twin(cudnn, tmp_path):
    loaded = tmp_path / "libcudnn.so.9"
    loaded.write_bytes(cudnn.read_bytes())
    program = f"import ctypes, mini_infer\nctypes.CDLL({str(loaded)!r})\n"
    program += "mini_infer.get_available_providers()"
    assert run_python(program + PRINT_CUDNN, tmp_path) == [str(loaded)]


@needs_gpu
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_pytorch_works_after_a_session():
    program = f"""
import mini_infer, numpy
session = mini_infer.InferenceSession({LENET!r}, device="cuda")
session.run(None, {{"input": numpy.ones((64, 1, 28, 28), numpy.float32)}})

import torch
x = torch.ones(1, 8, 3, 3, device="cuda")
torch.backends.cudnn.version()
print(torch.conv2d(x, x).item())
"""
    assert run_python(program) == ["72.0"]
