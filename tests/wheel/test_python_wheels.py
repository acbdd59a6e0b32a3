"""Each wheel installs and works on a bare system."""

import os
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from bare_system import DIST, call, needs_dist
from PIL import Image
from support import ROOT, make_model, node

pytestmark = needs_dist

LENET = "models/lenet5/lenet5.onnx"
CONFIG = "configs/lenet5.yaml"


@pytest.fixture(scope="module", params=["3.10", "3.11", "3.12", "3.14"])
def system(request, make_system):
    system = make_system()
    system.install_python(request.param)
    system.pip_install("mini-infer")
    return system


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_one_command_classifies_an_image(system, suffix):
    # It lies on its side, and its EXIF data says so.
    exif = Image.Exif()
    exif[0x0112] = 6
    image = system.folder / f"image.{suffix}"
    sneaker = Image.open(ROOT / "models/lenet5/samples/sneaker.png")
    sneaker.rotate(90).save(image, exif=exif, quality=95)

    assert "sneaker" in system.run("mini-infer", "run", CONFIG, "--input", image).splitlines()[1]


def test_the_command_reads_and_writes_files(system):
    plan, inputs, results = (system.folder / name for name in ("lenet.plan", "x.npz", "results"))
    np.savez_compressed(inputs, input=np.ones((3, 1, 28, 28), np.float32))

    system.run("mini-infer", "build", LENET, "-o", plan)
    system.run("mini-infer", "run", plan, "--input", inputs, "--output-dir", results)
    assert np.load(results / "logits.npy").shape == (3, 10)


def test_exceptions_reach_python_from_each_library(system):
    (system.folder / "broken.yaml").write_text("model: [")
    pattern = node("RegexFullMatch", "x", "y", pattern="(")
    onnx.save(
        make_model(pattern, {"x": np.array(["a"], object)}, opset=20), system.folder / "re.onnx"
    )

    messages = system.python(f"""
import mini_infer, numpy
for attempt in (
    lambda: mini_infer.InferenceSession("{system.folder}/broken.yaml"),
    lambda: mini_infer.InferenceSession("{system.folder}/re.onnx"),
    lambda: mini_infer.InferenceSession("{LENET}", pack_dirs=["/" + "x" * 300]),
    lambda: mini_infer.InferenceSession("{LENET}").run(None, {{"input": numpy.ones(3, "f4")}}),
):
    try:
        attempt()
    except mini_infer.Error as error:
        print(repr(str(error)))
""").splitlines()

    causes = ["broken.yaml", "missing )", "File name too long", "'input'"]
    assert [cause in text for cause, text in zip(causes, messages, strict=True)] == [True] * 4, (
        messages
    )


def test_a_function_becomes_an_operator(system):
    scale = node("Scale", "x", "y", domain="acme", k=3.0)
    onnx.save(make_model(scale, {"x": [2]}), system.folder / "scale.onnx")

    printed = system.python(f"""
import mini_infer

@mini_infer.operator("acme", "Scale")
def scale(x, *, k: float = 1.0):
    return x * k

print(*mini_infer.InferenceSession("{system.folder}/scale.onnx").run(None, {{"x": [1, 2]}})[0])
""")
    assert printed == "3.0 6.0\n"


def test_without_the_extra_it_names_what_cuda_lacks(system):
    if not any(system.folder.rglob("cuda_backend.so")):
        pytest.skip("the wheels were built without CUDA")

    report = system.run("mini-infer", "packs").partition("Device cuda")[2]
    assert re.search(r"libcu\w+\.so\.13: cannot open", report)


def test_it_uses_the_systems_cpp_library(system):
    program = 'import mini_infer; print(open("/proc/self/maps").read())'
    assert set(re.findall(r"\S*libstdc\+\+\S*", system.python(program))) == {
        "/lib64/libstdc++.so.6"
    }


def test_each_wheel_has_the_notices():
    makers = "boost cli11 exif fmt hwy jpeg json minizip nanobind onnx png protobuf re2 robin-map"
    makers += " stb stdc++ webp xxhash yaml"

    wheels = list(DIST.glob("*.whl"))
    assert len(wheels) == 3
    for wheel in wheels:
        files = zipfile.ZipFile(wheel).infolist()
        notices = " ".join(
            Path(file.filename).name
            for file in files
            if "/notices/" in file.filename and file.file_size > 500
        )
        assert [maker for maker in makers.split() if maker not in notices] == []


def test_a_new_pack_builds_with_the_users_compiler(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index"]
    call(*pip, "--find-links", DIST, "--target", tmp_path / "site", "mini-infer")

    script = """
        mini-infer new-pack soft_clip && cd soft_clip
        cmake -B build -DCMAKE_PREFIX_PATH="$(mini-infer --prefix)" && cmake --build build
        ctest --test-dir build --no-tests=error
    """
    variables = {"PATH": f"{tmp_path}/site/bin:{os.defpath}", "PYTHONPATH": f"{tmp_path}/site"}
    assert "100% tests passed" in call("bash", "-euc", script, cwd=tmp_path, env=variables)
    assert f"{tmp_path}/site/" in (tmp_path / "soft_clip/build/CMakeCache.txt").read_text()
