"""Operators on other libraries' arrays. scripts/test installs none of them, so these may skip."""

import numpy as np
import pytest
from python_packs import session_of
from support import assert_close, make_model, needs_gpu, node, randn

PLACES = [
    ("torch", "cpu"),
    pytest.param("torch", "cuda", marks=needs_gpu),
    pytest.param("cupy", "cuda", marks=needs_gpu),
]


def between_stock_nodes():
    nodes = [node("Neg", "x", "a"), node("Op", "a", "b", domain="acme"), node("Abs", "b", "y")]
    return make_model(nodes, {"x": ["n"]})


def require_right(session, function):
    """Long arrays and new data in each run would show work that is out of order."""
    for size in (1, 1000, *[2**20] * 6):
        x = randn(size)
        assert_close(session.run(None, {"x": x})[0], np.abs(function(-x)))


@pytest.mark.parametrize(("library", "device"), PLACES)
@pytest.mark.parametrize("body", ["(x): return lib.sin(x)", "(x, *, out): lib.sin(x, out=out)"])
def test_a_librarys_function(tmp_path, library, device, body):
    pytest.importorskip(library)
    source = f"""
        import {library} as lib

        @operator("acme", "Op", device="{device}", arrays=lib.from_dlpack)
        def sine{body}
    """
    require_right(session_of(source, tmp_path, between_stock_nodes(), device=device), np.sin)


@needs_gpu
def test_a_triton_kernel(tmp_path):
    pytest.importorskip("triton")
    source = """
        import torch, triton
        import triton.language as tl

        @triton.jit
        def kernel(x, y, count, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(y + at, tl.load(x + at, at < count) + 1, at < count)

        @operator("acme", "Op", device="cuda", arrays=torch.from_dlpack)
        def increment(x, *, out):
            kernel[(triton.cdiv(x.numel(), 256),)](x, out, x.numel(), 256)
    """
    session = session_of(source, tmp_path, between_stock_nodes(), device="cuda")
    require_right(session, lambda x: x + 1)
