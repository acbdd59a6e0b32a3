"""CUDA packs that do not fit the machine, which a stand-in for the CUDA runtime plays."""

import pytest
from pack_support import example, fixture
from support import ROOT, cli, make_model, node, refusal

RUNTIME = fixture("libpretended_gpu.so")
pytestmark = pytest.mark.skipif(not RUNTIME.exists(), reason="no CUDA packs were built")


def refusal_on_cuda(op, folder, pack):
    model = make_model(node(op, "x", "y", domain="custom"), {"x": [4]})
    return refusal(
        model, env={"LD_PRELOAD": str(RUNTIME)}, device="cuda", pack_dirs=[folder], packs=[pack]
    )


def test_a_pack_for_another_gpu_is_refused():
    message = refusal_on_cuda("customScaledTanh", example("scaled_tanh"), "custom_scaled_tanh_cuda")
    assert "custom_scaled_tanh_cuda" in message
    assert "built for another GPU" in message and "Pretended is sm_999" in message


def test_a_pack_for_another_cudnn_is_refused():
    message = refusal_on_cuda("OlderCudnn", fixture("older_cudnn"), "older_cudnn")
    assert "older_cudnn" in message
    assert "built for cudnn 8, but cuda_backend has version 9" in message


def test_a_driver_without_green_contexts_only_warns():
    model = ROOT / "models/lenet5/lenet5.onnx"
    packs = ["onnx_ops", "cpu_basic", "cpu_conv", "cpu_matmul", "cuda_backend"]
    done = cli("inspect", model, env={"LD_PRELOAD": str(RUNTIME)}, device="cuda", packs=packs)
    assert "cannot be recorded" in done.stderr and "driver 555" in done.stderr
