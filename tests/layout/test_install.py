"""Parts can be left out, an installed tree can be moved, and programs and packs build on it."""

import os
import re
import shutil
import subprocess

import pytest
from support import PLAIN_PYTHON, PREFIX, PRELOAD, ROOT, cli

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(Outside C CXX)
find_package(MiniInfer 1.0 REQUIRED)

add_executable(inference inference.cpp)
target_link_libraries(inference PRIVATE MiniInfer::host)
mini_infer_add_pack(outside hard_shrink.c)
"""


def call(*command, cwd=None, env=None):
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=os.environ | (env or {})
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    call("cmake", "--install", PREFIX, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.mark.parametrize(
    ("part", "absent"),
    [
        ("EXAMPLES", {"example_packs", "host_tests"}),
        ("PYTHON", {"mini_infer_python", "host_tests"}),
        ("TESTS", {"host_tests"}),
    ],
)
def test_a_part_can_be_left_out(part, absent, tmp_path):
    options = [f"-DMINI_INFER_{name}=OFF" for name in (part, "CUDA")]
    options.append(f"-DPython_EXECUTABLE={PLAIN_PYTHON}")
    call("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", *options)

    listing = call("cmake", "--build", tmp_path, "--target", "help")
    targets = set(re.findall(r"^(\w+): phony$", listing, re.MULTILINE))
    assert {"example_packs", "mini_infer_python", "host_tests"} - targets == absent


def test_it_runs_on_its_own_library_and_packs(tree):
    assert cli("--prefix", prefix=tree).stdout.strip() == str(tree)

    done = cli("run", ROOT / "configs/lenet5.yaml", prefix=tree, env={"LD_DEBUG": "libs"})
    assert "sneaker" in done.stdout.splitlines()[1]
    assert f"{tree}/lib/mini_infer/packs/cpu_conv.so" in done.stderr
    assert str(PREFIX) not in done.stderr


def test_a_program_and_a_pack_build_against_it(tree, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    shutil.copy(ROOT / "examples/inference.cpp", tmp_path)
    shutil.copy(ROOT / "examples/packs/plain_c/hard_shrink.c", tmp_path)
    build = tmp_path / "build"
    call("cmake", "-S", tmp_path, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={tree}")
    call("cmake", "--build", build)

    assert "class 7" in call(build / "inference", cwd=ROOT, env=PRELOAD)
    assert "outside" in cli("packs", "--pack-dir", build, prefix=tree).stdout


def test_its_headers_are_the_public_ones_and_need_no_other(tree):
    def headers(*folders):
        return {str(path.relative_to(folder)) for folder in folders for path in folder.rglob("*.h")}

    installed = headers(tree / "include")
    assert installed == headers(
        ROOT / "abi/include", ROOT / "host/include", ROOT / "frontends/include"
    )

    text = "".join((tree / "include" / name).read_text() for name in installed)
    assert set(re.findall(r'#include "(.*)"', text)) <= installed
    assert re.findall(r"#include <(.*/.*)>", text) == []
