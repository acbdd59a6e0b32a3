"""`mini-infer compare` finds where a precision, a device or a pack goes wrong."""

import numpy as np
import onnx
from support import PREFIX, ROOT, cli, cli_json, make_model, needs_gpu, node


def test_a_sound_plan_agrees_with_fusion_on(target):
    report = cli_json("compare", ROOT / "configs/lenet5.yaml", **target)
    assert report["first_departure"] is None
    assert any(len(step["source_nodes"]) > 1 for step in report["steps"])
    assert report["steps"][-1]["result"]["name"] == "logits"


def test_a_wrong_pack_is_named_and_the_config_can_avoid_it(tmp_path):
    nodes = [
        node("Neg", "x", "a", name="before"),
        node("Relu", "a", "b", name="culprit"),
        node("Exp", "b", "y", name="after"),
    ]
    onnx.save(make_model(nodes, {"x": ["rows", 8]}), tmp_path / "model.onnx")
    arguments = ["compare", tmp_path / "model.onnx", "--dims", "rows=3"]
    arguments += ["--pack-dir", PREFIX / "tests/packs/faulty"]

    first = cli_json(*arguments, status=1)["first_departure"]
    assert (first["pack"], first["source_nodes"]) == ("faulty", ["culprit"])
    assert "culprit" in cli(*arguments, status=1).stdout.splitlines()[-1]

    cli(*arguments, nodes={"culprit": {"pack": "cpu_basic"}})


@needs_gpu
def test_an_overflow_is_found_and_fp32_nodes_mend_it(tmp_path):
    nodes = [
        node("Softmax", "x", "a", name="before"),
        node("MatMul", "a up", "large", name="/head/grow"),
        node("MatMul", "large down", "y", name="/head/shrink"),
    ]
    constants = {"up": np.full((8, 8), 6e4, np.float32), "down": np.full((8, 8), 0.5, np.float32)}
    onnx.save(make_model(nodes, {"x": [4, 8]}, constants=constants), tmp_path / "model.onnx")
    settings = {"device": "cuda", "precision": "fp16"}

    first = cli_json("compare", tmp_path / "model.onnx", status=1, **settings)["first_departure"]
    assert first["source_nodes"] == ["/head/shrink"]
    cli("compare", tmp_path / "model.onnx", nodes={"/head/*": {"precision": "fp32"}}, **settings)
