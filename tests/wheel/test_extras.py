"""The extra `cuda`, and the wheel's neighbours, on a bare system: it has no CUDA Toolkit."""

import json
import re
import zipfile

import pytest
from bare_system import DIST, needs_dist

pytestmark = needs_dist

LIBRARIES = {"runtime", "cuBLAS", "cuDNN", "NVRTC", "cuFFT"}

USES = {
    "mini_infer": """
import mini_infer, numpy
mini_infer.get_available_providers()
session = mini_infer.InferenceSession("models/lenet5/lenet5.onnx")
assert session.run(None, {"input": numpy.ones((1, 1, 28, 28), "f4")})[0].shape == (1, 10)
try:
    mini_infer.InferenceSession(b"no model")
except mini_infer.Error:
    pass
""",
    "others": """
import onnx, onnxruntime, torch
onnx.checker.check_model("models/lenet5/lenet5.onnx")
onnxruntime.InferenceSession("models/lenet5/lenet5.onnx")
try:
    torch.ones(2) @ torch.ones(3)
except RuntimeError:
    pass
""",
}

PRINT_MAPS = 'print(open("/proc/self/maps").read())'


@pytest.fixture(scope="module")
def system(make_system):
    names = zipfile.ZipFile(next(DIST.glob("*.whl"))).namelist()
    if not any(name.endswith("/cuda_backend.so") for name in names):
        pytest.skip("the wheels were built without CUDA")

    system = make_system()
    system.install_python("3.12")
    system.pip_install("mini-infer[cuda]", "onnx", "onnxruntime", "torch")
    return system


@pytest.fixture(scope="module")
def site(system):
    return system.folder / "python/lib/python3.12/site-packages"


def survey(system, command):
    report = json.loads(system.run(command, "packs", "--json"))
    assert [pack["problem"] for pack in report["packs"] if not pack["loaded"]] == []

    (cuda,) = (device for device in report["devices"] if device["type"] == "cuda")
    return dict(line.split(": ", 1) for line in cuda["problem"].splitlines()[1:])


@pytest.mark.parametrize("is_native", [False, True])
def test_the_command_finds_nvidias_wheels(is_native, system, site):
    found = survey(system, site / "mini_infer/bin/mini-infer" if is_native else "mini-infer")
    assert found.pop("driver").startswith("missing")
    assert set(found) == LIBRARIES
    for line in found.values():
        assert re.fullmatch(rf"[\d.]+, {site}/nvidia/\S+", line)


@pytest.mark.parametrize(
    ("name", "file"),
    [("cuDNN", "libcudnn.so.9"), ("NVRTC", "libnvrtc-builtins.so.*"), ("cuFFT", "libcufft.so.12")],
)
def test_a_missing_library_is_named_and_stops_no_pack(name, file, system, site):
    (library,) = site.glob(f"nvidia/*/lib/{file}")
    away = library.rename(library.with_name("away"))
    try:
        found = survey(system, "mini-infer")
    finally:
        away.rename(library)

    assert {each for each in LIBRARIES if found[each].startswith("missing")} == {name}
    assert library.name in found[name]


def test_the_packs_load_no_late_library(system, site):
    maps = system.python(USES["mini_infer"] + PRINT_MAPS)
    assert "cuda_conv.so" in maps
    assert set(re.findall(rf"{site}/nvidia/\S+/(lib\w+)", maps)) == {
        "libcudart",
        "libcublas",
        "libcublasLt",
    }


@pytest.mark.parametrize("order", ["mini_infer others", "others mini_infer"])
def test_it_shares_one_copy_of_each_library_with_pytorch(order, system):
    # The survey loads every library, as models on a GPU would.
    program = 'import os; os.environ["MINI_INFER_SURVEY"] = "1"'
    program += "".join(USES[name] for name in order.split() * 2) + PRINT_MAPS
    maps = system.python(program)

    for name in ("cudart", "cublas", "cublasLt", "cudnn", "nvrtc", "nvrtc-builtins", "cufft"):
        assert len(set(re.findall(rf"\S+/lib{name}\.so\S*", maps))) == 1, name
