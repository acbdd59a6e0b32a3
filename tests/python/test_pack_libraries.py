"""Operators on other libraries' arrays. scripts/test installs none of them, so these may skip."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from python_packs import custom, session_of, write_pack
from support import assert_close, cli, cli_json, make_model, needs_gpu, node, randn

import mini_infer

ON_GPU = [pytest.param(library, "cuda", marks=needs_gpu) for library in ("torch", "cupy")]
PLACES = [("torch", "cpu"), *ON_GPU]


def between_stock_nodes():
    nodes = [node("Neg", "x", "a"), node("Op", "a", "b", domain="acme"), node("Abs", "b", "y")]
    return make_model(nodes, {"x": ["n"]})


def require_right(session, function, precision="fp32"):
    """Long arrays and new data in each run would show work that is out of order."""
    for size in (1, 1000, *[2**20] * 6):
        x = randn(size)
        assert_close(session.run(None, {"x": x})[0], np.abs(function(-x)), precision)


def operator_of(library, device, function, options=""):
    pytest.importorskip(library)
    return f"""
        import {library} as lib

        @operator("acme", "Op", device="{device}", arrays=lib.from_dlpack, {options})
        def function{function}
    """


@pytest.mark.parametrize(("library", "device"), PLACES)
@pytest.mark.parametrize("function", ["(x): return lib.sin(x)", "(x, *, out): lib.sin(x, out=out)"])
def test_a_librarys_function(tmp_path, library, device, function):
    source = operator_of(library, device, function)
    require_right(session_of(source, tmp_path, between_stock_nodes(), device=device), np.sin)


@pytest.mark.parametrize(("library", "device"), ON_GPU)
def test_threads_keep_their_order_behind_slow_work(tmp_path, library, device):
    slow = "(x): m = lib.tile(x[:1], (2048, 2048)) * 0; return x + (m @ m @ m)[0, 0] + 1"
    source = operator_of(library, device, slow)
    session = session_of(source, tmp_path, between_stock_nodes(), device=device)

    feeds = [{"x": randn(2**16)} for _ in range(40)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda feed: session.run(None, feed)[0], feeds))
    for feed, y in zip(feeds, results, strict=True):
        assert_close(y, np.abs(1 - feed["x"]))


@pytest.mark.parametrize(("library", "device"), ON_GPU)
def test_a_function_gets_the_callers_own_memory(tmp_path, library, device):
    torch = pytest.importorskip("torch")
    address = "data_ptr()" if library == "torch" else "data.ptr"
    function = f"(x, *, out): out[0] = x.{address}; out[1] = out.{address}"
    source = operator_of(library, device, function)
    session = session_of(source, tmp_path, custom({"x": (np.int64, [2])}), device=device)

    x, y = (torch.zeros(2, dtype=torch.int64, device="cuda") for _ in range(2))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", mini_infer.OrtValue.from_dlpack(x))
    binding.bind_ortvalue_output("y", mini_infer.OrtValue.from_dlpack(y))
    session.run_with_iobinding(binding)
    assert y.tolist() == [x.data_ptr(), y.data_ptr()]


@pytest.mark.parametrize(("library", "device"), PLACES)
def test_state(tmp_path, library, device):
    function = "(x, *, state): state += x; return state"
    source = operator_of(library, device, function, "state=lambda x: x")
    session = session_of(source, tmp_path, custom({"x": [50]}), device=device)

    state, steps = session.create_state(), randn(4, 50)
    for x, total in zip(steps, steps.cumsum(0), strict=True):
        assert_close(session.run(None, {"x": x}, state=state)[0], total)


@pytest.mark.parametrize(("library", "device"), PLACES)
def test_a_size_that_the_data_decides(tmp_path, library, device):
    source = operator_of(library, device, "(x): return x[x > 1]", "infer=lambda x: [None]")
    session = session_of(source, tmp_path, between_stock_nodes(), device=device)
    require_right(session, lambda x: x[x > 1])


@needs_gpu
@pytest.mark.parametrize(("precision", "dtype"), [("fp16", "float16"), ("bf16", "bfloat16")])
def test_a_function_gets_the_plans_precision(tmp_path, precision, dtype):
    function = f"(x): assert x.dtype == lib.{dtype}; return lib.sin(x)"
    source = operator_of("torch", "cuda", function, f"types=['{dtype}']")
    model = between_stock_nodes()
    session = session_of(source, tmp_path, model, device="cuda", precision=precision)
    require_right(session, np.sin, precision)


@pytest.mark.parametrize(("library", "device"), PLACES)
def test_an_exception_fails_only_its_run(tmp_path, library, device):
    source = operator_of(library, device, "(x): assert len(x) != 3, 'not three'; return x * 2")
    session = session_of(source, tmp_path, between_stock_nodes(), device=device)
    with pytest.raises(mini_infer.Error, match="not three"):
        session.run(None, {"x": randn(3)})
    require_right(session, lambda x: x * 2)


@pytest.mark.parametrize(("library", "device"), ON_GPU)
def test_a_librarys_memory_outlasts_the_engines_stream(tmp_path, library, device):
    """The library keeps the function's temporaries under that stream, and frees them later."""
    lib = pytest.importorskip(library)
    source = operator_of(
        library, device, "(x): return (x[None] @ lib.tile(x[:, None], (1, 9)))[0, :1] + x"
    )
    for x in randn(3, 100):
        session = session_of(source, tmp_path, custom({"x": [100]}), device=device)
        assert_close(session.run(None, {"x": x})[0], x @ x + x)
        del session
        if library == "torch":
            lib.cuda.empty_cache()
        else:
            lib.get_default_memory_pool().free_all_blocks()


TRITON_PACK = """
    import torch, triton
    import triton.language as tl

    @triton.jit
    def kernel(x, y, count, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + at, tl.load(x + at, at < count) + 1, at < count)

    @operator("acme", "Op", device="cuda", arrays=torch.from_dlpack, types=[np.float32])
    def increment(x, *, out):
        kernel[(triton.cdiv(x.numel(), 256),)](x, out, x.numel(), 256)
"""


@needs_gpu
def test_a_triton_kernel(tmp_path):
    pytest.importorskip("triton")
    session = session_of(TRITON_PACK, tmp_path, between_stock_nodes(), device="cuda")
    require_right(session, lambda x: x + 1)


@pytest.fixture
def python_for_the_command(monkeypatch):
    monkeypatch.setenv("MINI_INFER_PYTHON", sys.executable)


@needs_gpu
@pytest.mark.usefixtures("python_for_the_command")
@pytest.mark.parametrize("library", ["torch", "cupy", "triton"])
def test_check_on_the_gpu(tmp_path, library):
    source = operator_of(library, "cuda", "(x): return lib.sin(x)", "types=[np.float32]")
    pack = write_pack(TRITON_PACK if library == "triton" else source, tmp_path)
    checks = cli_json("check", pack, "--device", "cuda")["checks"]
    assert {"guards", "unwritten"} <= {
        each["check"] for each in checks if each["outcome"] == "passed"
    }


@needs_gpu
@pytest.mark.usefixtures("python_for_the_command")
def test_profile_and_plan_files_on_the_gpu(tmp_path):
    model, plan = tmp_path / "model.onnx", tmp_path / "model.plan"
    onnx.save(custom({"x": [4]}, name="the_node"), model)
    write_pack(operator_of("cupy", "cuda", "(x): return x * 2"), tmp_path)
    settings = {"pack_dirs": [tmp_path], "device": "cuda", "cpu_fallback": "error"}
    assert "the_node" in cli("profile", model, **settings).stdout

    cli("build", model, "-o", plan, **settings)
    x = randn(4)
    assert_close(mini_infer.InferenceSession(plan, **settings).run(None, {"x": x})[0], 2 * x)
