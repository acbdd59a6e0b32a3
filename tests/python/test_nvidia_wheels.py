"""The CUDA packs take their libraries from NVIDIA's wheels, which PyTorch needs as they are."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from support import PACK_DIR, ROOT, cli_json, has_gpu, make_model, needs_gpu, node, randn

pytestmark = pytest.mark.skipif(
    not (PACK_DIR / "cuda_backend.so").exists(), reason="the CUDA packs were not built"
)

LENET = str(ROOT / "models/lenet5/lenet5.onnx")


def print_loaded(name):
    return f"""
print(*{{line.split()[-1] for line in open("/proc/self/maps") if "/lib{name}.so" in line}})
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


def stand_in(library):
    library.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", f"-Wl,-soname,{library.name}", "-o", library, "-x", "c", os.devnull]
    subprocess.run(command, check=True)
    return library


@pytest.fixture(scope="module")
def system_runtime():
    program = "import mini_infer\nmini_infer.get_available_providers()"
    return Path(*run_python(program + print_loaded("cudart")))


@pytest.fixture
def runtime(system_runtime, tmp_path):
    """CUDA's runtime, as if from a wheel that is installed in tmp_path."""
    name = re.match(r"libcudart\.so\.\d+", system_runtime.name)[0]
    (folder := tmp_path / "nvidia/cu13/lib").mkdir(parents=True)
    return Path(shutil.copy(system_runtime, folder / name))


@pytest.mark.parametrize(
    "use",
    [
        "mini_infer.get_available_providers()",
        f"mini_infer.InferenceSession({LENET!r}, device='cuda')",
        f"mini_infer.InferenceSession({LENET!r}, devices=['cuda:0', 'cuda:0'])",
        f"mini_infer.InferenceSession({str(ROOT / 'configs/lenet5_cuda.yaml')!r})",
    ],
)
def test_the_wheel_comes_before_the_system(use, runtime, tmp_path):
    program = f"import contextlib, mini_infer\nwith contextlib.suppress(mini_infer.Error): {use}"
    assert run_python(program + print_loaded("cudart"), tmp_path) == [str(runtime)]


def test_the_cpu_loads_no_wheel(runtime, tmp_path):
    program = f"import mini_infer\nsession = mini_infer.InferenceSession({LENET!r})"
    assert run_python(program + print_loaded("cudart"), tmp_path) == []


def test_a_library_that_is_loaded_already_gets_no_twin(runtime, system_runtime, tmp_path):
    program = f"import ctypes, mini_infer\nctypes.CDLL({str(system_runtime)!r})\n"
    program += "mini_infer.get_available_providers()"
    assert run_python(program + print_loaded("cudart"), tmp_path) == [str(system_runtime)]


def test_cudnn_comes_from_the_wheel_beside_the_runtime(runtime, tmp_path):
    cudnn = stand_in(tmp_path / "nvidia/cudnn/lib/libcudnn.so.9")
    program = "import os, mini_infer\nos.environ['MINI_INFER_SURVEY'] = '1'\n"
    program += "mini_infer.get_available_providers()"
    assert run_python(program + print_loaded("cudnn"), tmp_path) == [str(cudnn)]


@pytest.mark.parametrize("library", ["cudnn", "nvrtc", "cufft"])
def test_the_packs_load_without(library):
    program = "import mini_infer\nmini_infer.get_available_providers()"
    assert run_python(program + print_loaded(library)) == []


def test_the_command_lists_the_driver_and_the_libraries():
    (cuda,) = (device for device in cli_json("packs")["devices"] if device["type"] == "cuda")
    assert bool(cuda["description"]) == has_gpu() != bool(cuda["problem"])

    lines = (cuda["description"] + cuda["problem"]).splitlines()[1:]
    found = dict(line.split(": ", 1) for line in lines)
    assert list(found) == ["driver", "runtime", "cuBLAS", "cuDNN", "NVRTC", "cuFFT"]
    if not has_gpu():
        del found["driver"]
    for line in found.values():
        assert Path(re.fullmatch(r"(?:for CUDA )?[\d.]+, (.*)", line)[1]).is_file()


@needs_gpu
@pytest.mark.parametrize(("op", "copies"), [("MatMul", 0), ("Conv", 1)])
def test_only_a_convolution_loads_cudnn(op, copies, tmp_path):
    weights = {"w": randn(8, 8, 3, 3)}
    model = make_model(node(op, "x w", "y"), {"x": [8, 8, 3, 3]}, constants=weights)
    onnx.save(model, tmp_path / "model.onnx")
    program = f"""
import mini_infer, numpy
session = mini_infer.InferenceSession("{tmp_path}/model.onnx", device="cuda", cpu_fallback="error")
session.run(None, {{"x": numpy.ones((8, 8, 3, 3), numpy.float32)}})
"""
    assert len(run_python(program + print_loaded("cudnn"))) == copies


USE_A_SESSION = f"""
import mini_infer, numpy
session = mini_infer.InferenceSession({LENET!r}, device="cuda")
session.run(None, {{"input": numpy.ones((64, 1, 28, 28), numpy.float32)}})
"""

USE_PYTORCH = """
import torch
x = torch.ones(1, 8, 3, 3, device="cuda")
torch.backends.cudnn.version()
print(torch.conv2d(x, x).item())
"""


@needs_gpu
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
@pytest.mark.parametrize(
    "program", [USE_A_SESSION + USE_PYTORCH, USE_PYTORCH + USE_A_SESSION], ids=["first", "last"]
)
def test_it_shares_cudnn_with_pytorch(program):
    result, *copies = run_python(program + print_loaded("cudnn"))
    assert result == "72.0"
    assert len(copies) == 1
