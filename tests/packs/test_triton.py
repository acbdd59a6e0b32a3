"""Triton kernels, compiled ahead of time. scripts/test installs no Triton, so these may skip."""

import importlib.util
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from support import (
    PREFIX,
    cli,
    cli_json,
    inspect,
    make_model,
    needs_gpu,
    node,
    randn,
    verify,
    write_case,
)

COMPILER = PREFIX / "lib/cmake/MiniInfer/compile_triton.py"
HAS_TRITON = importlib.util.find_spec("triton") is not None
needs_triton = pytest.mark.skipif(not HAS_TRITON, reason="Triton is not installed")

# Its tiles need more shared memory than a kernel gets unasked, and the first more than there is.
PRODUCT = """
import triton
import triton.language as tl

@triton.autotune([triton.Config({"TILE": 128}, num_stages=n) for n in (9, 3)], key=[])
@triton.jit
def square(x, y, size, TILE: tl.constexpr, STEP: tl.constexpr = 32):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, size, STEP):
        k = first + tl.arange(0, STEP)
        a = tl.load(x + rows * size + k[None, :], (rows < size) & (k[None, :] < size), 0)
        b = tl.load(x + k[:, None] * size + columns, (k[:, None] < size) & (columns < size), 0)
        total += tl.dot(a, b)
    tl.store(y + rows * size + columns, total, (rows < size) & (columns < size))

SIGNATURES = {square: ["*fp32:16, *fp32:16, i32:16"]}
"""

PRODUCT_PLUGIN = """
#include "kernels.triton.h"
using namespace mini_infer::sdk;
MINI_INFER_PACK("1", "cuda", "cuda_backend");

struct Square : SimpleTritonPlugin<Square> {
  static void infer_output_shapes(ShapeContext& node) { node.set_output(0, node.input(0)); }
  static auto tactics(const Call&) { return kernels::square.tactics(); }

  static void enqueue(const Call& call) {
    const auto size = static_cast<int32_t>(call.output().dim(0));
    const auto grid = [&](const TritonConfig& config) {
      return TritonGrid{config.cdiv(size, "TILE"), config.cdiv(size, "TILE")};
    };
    const float* x = call.input(0).data<float>();
    kernels::square.launch(call, grid, x, call.output().data<float>(), size);
  }
};
REGISTER_PLUGIN(Square, "custom", "Square");
"""


def build(project, *settings, target="all"):
    configure = [f"-DCMAKE_PREFIX_PATH={PREFIX}", f"-DPython_EXECUTABLE={sys.executable}"]
    subprocess.run(["cmake", "-B", "build", *configure, *settings], cwd=project, check=True)
    subprocess.run(["cmake", "--build", "build", "-j2", "-t", target], cwd=project, check=True)
    return project / "build"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = tmp_path_factory.mktemp("triton") / "my clip"
    cli("new-pack", project, "--triton")
    return build(project)


def compile_source(folder, source):
    (folder / "kernels.py").write_text(source)
    command = [sys.executable, COMPILER, "kernels.py", "kernels.triton.h", "80"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_only_the_flag_adds_triton_to_a_project(tmp_path):
    for folder, flags in [(tmp_path / "plain", []), (tmp_path / "tuned", ["--triton"])]:
        cli("new-pack", folder, *flags)
        assert (folder / "kernels.py").exists() == (folder / "triton.cpp").exists() == bool(flags)
        assert ("triton" in (folder / "pyproject.toml").read_text()) == bool(flags)


@pytest.mark.skipif(HAS_TRITON, reason="Triton is installed")
def test_a_missing_triton_is_named(tmp_path):
    assert "pip install triton" in compile_source(tmp_path, PRODUCT).stderr


@needs_triton
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("SIGNATURES", "TYPES", "needs SIGNATURES"),
        (", i32:16", "", "a type for each of x, y, size"),
        ("i32:16", "int", '"int" is no type'),
        (" = 32", "", "STEP has neither a default"),
        ("@triton.jit", "@triton.heuristics({})\n@triton.jit", "would need Python"),
    ],
)
def test_what_cannot_be_compiled_is_explained(tmp_path, old, new, words):
    assert words in compile_source(tmp_path, PRODUCT.replace(old, new)).stderr


@needs_triton
def test_the_pack_needs_neither_python_nor_the_toolkit(built):
    libraries = subprocess.check_output(["ldd", built / "my_clip_triton.so"], text=True)
    assert "libc.so" in libraries
    assert "python" not in libraries and "cuda" not in libraries


@needs_triton
@needs_gpu
def test_every_configuration_is_a_tactic_that_passes_the_check(built):
    case, pack = built.parent / "case", built / "my_clip_triton.so"
    log = cli("inspect", case / "model.onnx", device="cuda", pack_dirs=[built], log_level="debug")
    timed = re.findall(r"tactic BLOCK=(\d+),num_warps=\d,num_stages=3: [\d.]+ us", log.stderr)
    assert set(timed) == {"256", "1024", "4096"}

    checks = cli_json("check", pack, "--case", case)["checks"]
    passed = {each["check"] for each in checks if each["outcome"] == "passed"}
    assert {"tactics", "recording", "answers"} <= passed


def require_one_graph(folder, model, sets, **settings):
    report = verify(write_case(folder, model, sets), repeat=3, cpu_fallback="error", **settings)
    for result in report["cases"][0]["sets"]:
        assert (result["recordings"], result["unrecorded_steps"]) == (1, 0)


@needs_triton
@needs_gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_it_is_tuned_and_recorded(built, tmp_path, precision):
    nodes = [node("Neg", "x", "a"), node("SoftClip", "a", "y", domain="custom", limit=2.0)]
    settings = {"device": "cuda", "precision": precision, "pack_dirs": [built]}
    onnx.save(make_model(nodes, {"x": [2**22]}), tmp_path / "fixed.onnx")
    cli("build", tmp_path / "fixed.onnx", "-o", tmp_path / "fixed.plan", **settings)
    assert "BLOCK=" in str(inspect(tmp_path / "fixed.plan", **settings)["steps"])

    sets = [({"x": x}, {"y": 2 * np.tanh(-x / 2)}) for x in map(randn, [1, 4099, 2**20])]
    require_one_graph(tmp_path, make_model(nodes, {"x": ["n"]}), sets, **settings)


@needs_triton
@needs_gpu
def test_a_product_with_much_shared_memory(tmp_path):
    cli("new-pack", tmp_path / "square", "--triton")
    (tmp_path / "square/kernels.py").write_text(PRODUCT)
    (tmp_path / "square/triton.cpp").write_text(PRODUCT_PLUGIN)
    packs = build(tmp_path / "square", target="square_triton")

    model = make_model(node("Square", "x", "y", domain="custom"), {"x": ["n", "n"]})
    sets = [({"x": x}, {"y": x @ x}) for x in (randn(256, 256), randn(131, 131))]
    require_one_graph(
        tmp_path / "case", model, sets, device="cuda", precision="tf32", pack_dirs=[packs]
    )
