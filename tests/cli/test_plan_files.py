"""Plan files: what they keep, when they are planned again, and how they are refused."""

import resource
import shutil
import signal
import subprocess

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import (
    PACK_DIR,
    PREFIX,
    ROOT,
    check,
    cli,
    expected_outputs,
    inspect,
    ints,
    make_model,
    node,
    randn,
    refusal,
)

AGAIN = "planned again"
ACME = PREFIX / "examples/packs/acme_conv"
TOY = {"device": "toy", "pack_dirs": [PREFIX / "examples/packs/toy_device"]}


def network():
    nodes = [
        node("Conv", "x w b", "c", pads=[1, 1, 1, 1], name="conv"),
        node("Relu", "c", "r"),
        node("GlobalAveragePool", "r", "p"),
        node("Flatten", "p", "f"),
        node("MatMul", "f m", "y", name="head"),
    ]
    constants = {"w": randn(24, 16, 3, 3) / 12, "b": randn(24), "m": randn(24, 5)}
    return make_model(nodes, {"x": ["batch", 16, "height", 9]}, constants=constants)


def images():
    return [{"x": randn(2, 16, 7, 9)}, {"x": randn(1, 16, 12, 9)}]


def build(folder, model, **settings):
    """The ONNX file is gone afterwards, so the plan must stand alone."""
    onnx.save(model, folder / "model.onnx")
    cli("build", folder / "model.onnx", "-o", folder / "model.plan", **settings)
    (folder / "model.onnx").unlink()
    return folder / "model.plan"


def check_plan(plan, model, sets, **settings):
    check(plan, sets, expected=expected_outputs(model, sets, "ort"), **settings)


def test_it_keeps_the_plan_and_the_settings(tmp_path, target):
    model, dims = network(), {"batch": 2, "height": 7}
    plan = build(tmp_path, model, dims=dims, **target)

    done = cli("inspect", plan, log_level="debug")
    assert AGAIN not in done.stderr
    assert "tactic" not in done.stderr

    loaded, fresh = inspect(plan), inspect(model, dims=dims, **target)
    assert loaded["precision"] == target["precision"]
    for key in ("op", "pack", "source_nodes", "outputs"):
        assert [step[key] for step in loaded["steps"]] == [step[key] for step in fresh["steps"]]
    check_plan(plan, model, images(), **target)


def test_a_config_names_a_plan_file(tmp_path):
    cli("build", ROOT / "configs/lenet5.yaml", "-o", tmp_path / "lenet.plan")
    config = (ROOT / "configs/lenet5.yaml").read_text()
    config = config.replace("../models/lenet5/lenet5.onnx", "lenet.plan").replace("..", str(ROOT))
    (tmp_path / "config.yaml").write_text(config)

    done = cli("run", tmp_path / "config.yaml")
    assert "sneaker" in done.stdout.splitlines()[1]
    assert done.stderr == ""


def test_python_opens_it(tmp_path):
    import mini_infer

    model = network()
    model.producer_name = "a test"
    session = mini_infer.InferenceSession(build(tmp_path, model))
    feed = images()[0]
    expected = expected_outputs(model, [feed], "ort")[0]["y"]
    np.testing.assert_allclose(session.run(None, feed)[0], expected, rtol=1e-4, atol=1e-5)
    assert session.get_modelmeta().producer_name == "a test"


def test_it_keeps_loops_late_sizes_and_defaults(tmp_path):
    def info(name, dtype, shape):
        return helper.make_tensor_value_info(name, dtype, shape)

    body = helper.make_graph(
        [node("Identity", "go", "again"), node("Add", "sum step", "next")],
        "body",
        [info("i", TensorProto.INT64, []), info("go", TensorProto.BOOL, []), info("sum", 1, [4])],
        [info("again", TensorProto.BOOL, []), info("next", 1, [4])],
    )
    nodes = [node("Loop", "count _ x", "total", body=body), node("Relu", "total", "r")]
    nodes += [node("NonZero", "r", "y")]
    constants = {"step": np.float32([1, -1, 0, 2]), "count": ints(3)}
    model = make_model(nodes, {"x": [4], "count": ints(0)}, "y total", constants=constants)

    plan = build(tmp_path, model)
    assert AGAIN not in cli("inspect", plan).stderr
    check_plan(plan, model, [{"x": randn(4)}, {"x": randn(4), "count": ints(1)}])


@pytest.mark.parametrize(
    ("built_with", "opened_with", "reason"),
    [
        (TOY, {"device": "cpu"}, "built for the device toy"),
        ({}, {"optimize": False}, "other settings"),
        ({}, {"env": {"MINI_INFER_CPU_ISA": "baseline"}}, "in another form"),
    ],
    ids=["device", "settings", "instruction set"],
)
def test_elsewhere_it_is_planned_again(tmp_path, built_with, opened_with, reason):
    model = network()
    plan = build(tmp_path, model, **built_with)

    message = cli("inspect", plan, **opened_with).stderr
    assert AGAIN in message and reason in message
    check_plan(plan, model, images(), **opened_with)


def test_another_build_of_a_pack_plans_again(tmp_path):
    shutil.copytree(ACME, tmp_path / "packs", ignore=shutil.ignore_patterns("CMakeFiles"))
    settings = {"pack_dirs": [tmp_path / "packs"]}
    model = network()
    plan = build(tmp_path, model, **settings)
    assert AGAIN not in cli("inspect", plan, **settings).stderr

    pack = tmp_path / "packs/acme_conv.so"
    subprocess.run(["objcopy", "--remove-section=.note.gnu.build-id", pack], check=True)
    assert "another build of the pack acme_conv" in cli("inspect", plan, **settings).stderr
    check_plan(plan, model, images(), **settings)


def test_a_missing_pack_is_named_and_never_loaded_from_the_file(tmp_path):
    plan = build(tmp_path, network(), pack_dirs=[ACME])
    assert "needs the pack acme_conv" in refusal(plan)
    assert str(ACME).encode() not in plan.read_bytes()
    assert str(PACK_DIR).encode() not in plan.read_bytes()


def test_no_damage_goes_unnoticed(tmp_path):
    model, sets = network(), images()[:1]
    expected = expected_outputs(model, sets, "ort")
    plan = build(tmp_path, model)
    whole = plan.read_bytes()

    refused = 0
    for position in [8, *np.random.default_rng(0).integers(16, len(whole), 24), len(whole) - 1]:
        damaged = bytearray(whole)
        damaged[position] ^= 0x40
        plan.write_bytes(damaged)

        # Damage to a part that this run never reads does no harm.
        done = subprocess.run([PREFIX / "bin/mini-infer", "inspect", plan], capture_output=True)
        if done.returncode == 0:
            check(plan, sets, expected=expected)
        else:
            assert done.returncode == 1
            assert b"model.plan: the plan file" in done.stderr
            refused += 1
    assert refused > 4

    for length in (9, 40, len(whole) // 2, len(whole) - 1):
        plan.write_bytes(whole[:length])
        assert "cut short" in refusal(plan)


def test_a_full_disk_leaves_the_old_file(tmp_path):
    plan = build(tmp_path, network())
    whole = plan.read_bytes()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    command = [PREFIX / "bin/mini-infer", "build", ROOT / "configs/lenet5.yaml", "-o", plan]
    done = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=limit_file_size, restore_signals=False
    )
    assert done.returncode == 1
    assert "cannot be written" in done.stderr
    assert plan.read_bytes() == whole
    assert list(tmp_path.iterdir()) == [plan]


def test_a_kill_while_writing_leaves_the_old_file(tmp_path):
    plan = build(tmp_path, network())
    whole = plan.read_bytes()

    # The signal for a file that grows too large ends the process in the middle of a write.
    command = ["prlimit", "--fsize=4096", "--core=0", PREFIX / "bin/mini-infer", "build"]
    done = subprocess.run([*command, ROOT / "configs/lenet5.yaml", "-o", plan])
    assert done.returncode == -signal.SIGXFSZ
    assert plan.read_bytes() == whole


def test_it_never_replaces_the_model(tmp_path):
    onnx.save(network(), tmp_path / "model.onnx")
    done = cli("build", tmp_path / "model.onnx", "-o", tmp_path / "model.onnx", status=2)
    assert "would replace" in done.stderr
    onnx.load(tmp_path / "model.onnx")
