"""The archive works wherever it is unpacked, and programs build on it with their own compiler."""

import re
import shutil

import pytest
from bare_system import DIST, call, needs_dist
from support import ROOT

pytestmark = needs_dist

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(Outside CXX)
find_package(MiniInfer 1.0 REQUIRED)

add_executable(inference inference.cpp)
target_link_libraries(inference PRIVATE MiniInfer::host)
"""


@pytest.fixture(scope="module")
def system(make_system):
    return make_system()


@pytest.fixture(scope="module")
def tree(system):
    (archive,) = DIST.glob("*.tar.xz")
    (folder := system.folder / "any name").mkdir()
    call("tar", "--extract", "--file", archive, "--directory", folder, "--strip-components=1")
    return folder


def test_its_command_needs_only_a_bare_system(system, tree):
    printed = system.run(tree / "bin/mini-infer", "run", "configs/lenet5.yaml")
    assert "sneaker" in printed.splitlines()[1]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_program_builds_on_it_and_catches_its_exceptions(compiler, tree, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    shutil.copy(ROOT / "examples/inference.cpp", tmp_path)
    options = [f"-DCMAKE_PREFIX_PATH={tree}", f"-DCMAKE_CXX_COMPILER={compiler}"]
    call("cmake", "-S", tmp_path, "-B", tmp_path, *options)
    call("cmake", "--build", tmp_path)

    assert "class 7" in call(tmp_path / "inference", cwd=ROOT)
    assert "error: absent.png" in call(tmp_path / "inference", "absent.png", cwd=ROOT, status=1)


def test_no_library_looks_for_others_outside_it(tree):
    for binary in [tree / "bin/mini-infer", *tree.rglob("*.so*")]:
        paths = re.findall(r"\(R\w*PATH\).*\[(.*)\]", call("readelf", "-d", binary))
        assert set(paths) <= {"$ORIGIN", "$ORIGIN/../lib"}, binary


def test_no_library_has_streams_or_exceptions_of_its_own(tree):
    for binary in [tree / "bin/mini-infer", *tree.rglob("*.so")]:
        imported = call("nm", "--dynamic", "--undefined-only", binary)
        assert "__gxx_personality_v0@CXXABI" in imported, binary
    assert "_ZNSt6localeC1Ev@GLIBCXX" in call("nm", "-Du", tree / "lib/libmini_infer.so")
