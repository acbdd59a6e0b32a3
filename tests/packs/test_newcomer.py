"""What a pack's author does, with an installed Mini-Infer and outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pack_support import EXAMPLE_SOURCES
from support import (
    PACK_DIR,
    PLAIN_PYTHON,
    PREFIX,
    ROOT,
    SANITIZER,
    check,
    cli,
    make_model,
    node,
    operators,
    randn,
    refusal,
)

BLOCK = re.compile(r"(?:Save\s+this\s+as\s+`(\S+)`:\s+)?^```(\w+)\n(.*?)^```", re.M | re.S)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("an installed tree")
    subprocess.run(["cmake", "--install", PREFIX, "--prefix", folder], check=True)
    return folder


@pytest.fixture
def shell(prefix, tmp_path):
    def run(script):
        path = f"{prefix / 'bin'}:{Path(PLAIN_PYTHON).parent}:{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", "-euc", script],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.skipif(bool(SANITIZER), reason="under a sanitizer, `check` lists one more probe")
def test_the_tutorial(shell, tmp_path):
    script, promised, quoted = "", [], []
    for file, language, text in BLOCK.findall((ROOT / "docs/tutorial.md").read_text()):
        if file:
            script += f"cat > {file} <<'END'\n{text}END\n"
        elif language == "sh":
            script += text
        elif language == "text":
            promised += text.splitlines()
        else:
            quoted.append(text)

    output = shell(script + "ctest --test-dir build --no-tests=error\n")
    assert len(promised) > 4
    assert [line for line in promised if line not in output] == [], output

    (quote,) = quoted
    assert quote in (tmp_path / "soft_clip/cpu.cpp").read_text()


@pytest.mark.skipif(
    not (PACK_DIR / "cuda_backend.so").exists(), reason="the CUDA packs were not built"
)
def test_a_new_cuda_pack_builds_and_passes_its_tests(shell, tmp_path):
    shell("mini-infer new-pack 'my kernels' --cuda")
    steps = BLOCK.findall((tmp_path / "my kernels/README.md").read_text())[0][2]
    assert "100% tests passed" in shell("cd 'my kernels'\n" + steps)
    assert (tmp_path / "my kernels/build/my_kernels_cuda.so").exists()


@pytest.mark.skipif(bool(SANITIZER), reason="the host has a sanitizer of its own")
def test_one_flag_builds_and_runs_a_pack_under_asan(shell):
    # The stray read changes no result, so nothing else would find it.
    output = shell("""
        mini-infer new-pack stray && cd stray
        sed -i 's/^    for (int64_t i/    if (x[size] == 12345) y[0] = 0;\\n&/' cpu.cpp
        cmake -B build -DCMAKE_PREFIX_PATH="$(mini-infer --prefix)" -DMINI_INFER_ASAN=ON
        cmake --build build
        mini-infer check build/stray.so 2>&1 || true
        python -c "import mini_infer; mini_infer.InferenceSession('config.yaml')" 2>&1 || true
        mini-infer inspect config.yaml
    """)
    assert "FAIL  custom::SoftClip (bounds): AddressSanitizer stopped it" in output
    assert re.search(r"READ of size 4 .*\n.*cpu\.cpp:\d+", output)
    assert "is built with AddressSanitizer, so start the program with LD_PRELOAD" in output
    assert re.search(r"custom::SoftClip +stray", output)


def test_a_new_pack_makes_a_wheel(shell):
    # With the system's compiler, since Zig would first spend minutes on its C++ library.
    output = shell(f"""
        mini-infer new-pack shipped
        CMAKE_PREFIX_PATH="$(mini-infer --prefix)" python -m pip wheel ./shipped --wheel-dir dist \\
            --no-build-isolation -C cmake.define.WHEEL_GLIBC=OFF
        python -m pip install --no-index --target site dist/shipped-0.1.0-py3-none-linux_*.whl
        PYTHONPATH=$PWD/site mini-infer verify shipped/case
        PYTHONPATH=$PWD/site:$PYTHONPATH {sys.executable} -m mini_infer packs
    """)
    assert "site/mini_infer_shipped/shipped.so" in output


def test_new_pack_overwrites_nothing(tmp_path):
    (tmp_path / "cpu.cpp").write_text("mine")
    assert "already exists" in cli("new-pack", tmp_path, status=1).stderr
    assert (tmp_path / "cpu.cpp").read_text() == "mine"


@pytest.mark.skipif(not shutil.which("clang++"), reason="no clang")
def test_a_pack_built_with_clang_and_libcxx(shell, tmp_path):
    shutil.copytree(EXAMPLE_SOURCES / "gated_tanh", tmp_path / "source")
    libraries = shell("""
        export CXX=clang++ CXXFLAGS=-stdlib=libc++
        cmake -S source -B build -DCMAKE_PREFIX_PATH="$(mini-infer --prefix)"
        cmake --build build
        mini-infer check build/custom_gated_tanh.so
        readelf --dynamic build/custom_gated_tanh.so
    """)
    assert "libc++" in libraries
    assert "libstdc++" not in libraries

    settings = {"pack_dirs": [tmp_path / "build"]}
    nodes = [node("Tanh", "x", "t"), node("Sigmoid", "x", "s"), node("Mul", "t s", "y")]
    model = make_model(nodes, {"x": [40000]})
    assert operators(model, **settings) == ["customGatedTanh"]
    check(model, {"x": randn(40000)}, **settings)

    # The exception is thrown and caught by another C++ runtime than the host's.
    mixed = node("customGatedTanh", "x g", "y", domain="custom")
    model = make_model(mixed, {"x": [3], "g": (np.float16, [3])})
    assert "the inputs' types differ" in refusal(model, **settings)
