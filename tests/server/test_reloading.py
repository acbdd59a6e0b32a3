"""Changed files are loaded beside the version that serves."""

import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
from support import (
    PREFIX,
    assert_close,
    cli,
    ints,
    make_model,
    measures_memory,
    node,
    randn,
)
from support.serving import FOR_EVER, Reply, Server, slow_model, slow_request, wait_until
from support.tiny_encoders import vectors_for, write_folder

ONE = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}]}

# The command, but it looks at its files ten times as often.
EAGER_COMMAND = """
from mini_infer.__main__ import main
from mini_infer.server import _repository
_repository._POLL_SECONDS /= 10
main()
"""


def save_times(factor, path):
    onnx.save(
        make_model(node("Mul", "x k", "y"), {"x": ["n"]}, constants={"k": np.float32(factor)}), path
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("configs")
    save_times(1, folder / "first.onnx")
    (folder / "first.yaml").write_text("model: first.onnx\n")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with Server(folder, program=[sys.executable, "-c", EAGER_COMMAND]) as server:
        yield server


def answer(server, name, request=ONE):
    return server.call(f"/v2/models/{name}/infer", request).json()["outputs"][0]["data"][0]


@contextmanager
def counted(server, metric, name):
    """Waits after the block until the server has loaded a version, or failed to.

    However slowly the block writes, the server must not see half of it, which would count too.
    """
    before = server.metric(f"{metric}_total", model=name)
    with server.paused():
        yield
    wait_until(lambda: server.metric(f"{metric}_total", model=name) > before)


@contextmanager
def steady_calls(server, name):
    """Yields the set of all answers. Any failed request fails the test."""
    answers, is_over = set(), threading.Event()

    def call():
        while not is_over.wait(0.005):
            answers.add(answer(server, name))

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(call) for _ in range(2)]
        try:
            yield answers
        finally:
            is_over.set()
    for caller in callers:
        caller.result()


def test_no_request_is_lost_to_good_or_broken_changes(server, folder):
    model, config = folder / "first.onnx", folder / "first.yaml"
    never_answers = make_model(
        [
            node("Cast", "x", "i", to=onnx.TensorProto.INT64),
            node("Add", "i far", "j"),
            node("Gather", "table j", "y"),
        ],
        {"x": ["n"]},
        constants={"far": ints(9), "table": randn(2)},
    )
    breakages = {
        "the earlier version stays": lambda: model.write_bytes(model.read_bytes()[:30]),
        "does not answer": lambda: onnx.save(never_answers, model),
        "unknown key": lambda: config.write_text("modle: first.onnx\n"),
        "later.onnx": lambda: config.write_text("model: later.onnx\n"),
    }

    with steady_calls(server, "first") as answers:
        wait_until(lambda: 1 in answers)
        with counted(server, "loads", "first"):
            save_times(2, model)
        wait_until(lambda: 2 in answers)

        for cause, breakage in breakages.items():
            with counted(server, "failed_loads", "first"):
                breakage()
            assert cause in server.log and answer(server, "first") == 2

        with counted(server, "loads", "first"):
            save_times(3, folder / "later.onnx")
        assert answer(server, "first") == 3
    assert answers <= {1, 2, 3}


def test_the_old_version_finishes_its_requests(server, folder):
    with counted(server, "loads", "slow"):
        onnx.save(slow_model(), folder / "slow.onnx")
        (folder / "slow.yaml").write_text("model: slow.onnx\n")

    obstruction = server.send("/v2/models/slow/infer", slow_request(turns=FOR_EVER))
    server.wait_for("runs_total", 1, model="slow")
    waiting = server.send("/v2/models/slow/infer", slow_request(7))
    with counted(server, "loads", "slow"):
        onnx.save(slow_model(factor=2), folder / "slow.onnx")

    assert answer(server, "slow", slow_request(7)) == 14
    obstruction.close()
    assert Reply(waiting).json()["outputs"][0]["data"] == [7, 7]


def test_packs_may_change_and_even_crash(server, folder):
    (packs := folder / "packs").mkdir()
    original = PREFIX / "examples/packs/scaled_tanh/custom_scaled_tanh.so"
    with counted(server, "loads", "custom"):
        shutil.copy(original, packs)
        custom = node("customScaledTanh", "x", "y", domain="custom", k=2.0, a=1.0)
        onnx.save(make_model(custom, {"x": ["n"]}), folder / "custom.onnx")
        (folder / "custom.yaml").write_text("model: custom.onnx\npack_dirs: [packs]\n")

    with steady_calls(server, "custom") as answers:
        wait_until(lambda: answers)
        with counted(server, "failed_loads", "custom"):
            shutil.copy(
                PREFIX / "tests/packs/quirk_crashes_on_load/quirk_crashes_on_load.so",
                packs / original.name,
            )
        assert "crashed" in server.log
        with counted(server, "failed_loads", "custom"):
            (packs / original.name).write_bytes(original.read_bytes()[:999])
        assert f"{original.name} does not load" in server.log
        with counted(server, "loads", "custom"):
            shutil.copy(original, packs)
    assert list(answers) == [pytest.approx(2 * np.tanh(1))]


def test_a_pack_in_python_is_served_and_followed(server, folder):
    def save_pack(body):
        head = 'import mini_infer\n@mini_infer.operator("acme", "Times")\ndef times(x):\n'
        (folder / "python/times.pack.py").write_text(f"{head}    {body}\n")

    (folder / "python").mkdir()
    with counted(server, "loads", "times"):
        save_pack("return 2 * x")
        onnx.save(
            make_model(node("Times", "x", "y", domain="acme"), {"x": ["n"]}), folder / "times.onnx"
        )
        (folder / "times.yaml").write_text("model: times.onnx\npack_dirs: [python]\n")

    with steady_calls(server, "times") as answers:
        with counted(server, "failed_loads", "times"):
            save_pack("return 1 // 0")
        assert answer(server, "times") == 2
        with counted(server, "loads", "times"):
            save_pack("return 3 * x")
        assert answer(server, "times") == 3
    assert answers <= {2, 3}

    with counted(server, "loads", "times"):
        save_pack("return x * (7 // int(x.max() != 777))")
    request = {"inputs": [ONE["inputs"][0] | {"data": [777]}]}
    message = server.call("/v2/models/times/infer", request).body.decode()
    assert "ZeroDivisionError" in message
    assert "times.pack.py" not in message
    assert "times.pack.py" in server.log


def test_a_tokenizer_is_followed_too(server, folder):
    with counted(server, "loads", "renamed"):
        write_folder(folder / "tiny")
        (folder / "tiny.yml").write_text("model: tiny\ntask: embed\nname: renamed\n")
    with counted(server, "loads", "renamed"):
        tokenizer = folder / "tiny/tokenizer.json"
        tokenizer.write_text(tokenizer.read_text().replace('"w1"', '"one"'))

    (item,) = server.call("/v1/embeddings", {"model": "renamed", "input": "one"}).json()["data"]
    assert_close(np.float32([item["embedding"]]), vectors_for(["w1"]))


def test_a_model_may_come_in_pieces_and_its_config_be_renamed(server, folder, tmp_path):
    model = make_model(node("Mul", "x k", "y"), {"x": ["n"]}, constants={"k": np.float32([5])})
    onnx.save(
        model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0
    )
    (folder / "pieces").mkdir()
    with counted(server, "failed_loads", "pieces"):
        shutil.copy(tmp_path / "m.onnx", folder / "pieces")
        (folder / "pieces.yaml").write_text("model: pieces/m.onnx\nname: pieces\n")
    with counted(server, "loads", "pieces"):
        shutil.copy(tmp_path / "m.data", folder / "pieces")

    with steady_calls(server, "pieces") as answers:
        (folder / "pieces.yaml").rename(folder / "other.yaml")
        wait_until(lambda: "pieces.yaml: unloaded" in server.log)
        answers.add(answer(server, "pieces"))
    assert answers == {5}


@measures_memory
def test_unloading_returns_the_memory(server, folder):
    before = server.memory()
    with counted(server, "loads", "large"):
        weights = {f"w{i}": randn(1024, 1024) for i in range(25)}
        nodes = [node("MatMul", f"x{i} w{i}", f"x{i + 1}") for i in range(25)]
        onnx.save(make_model(nodes, {"x0": ["n", 1024]}, constants=weights), folder / "large.onnx")
        (folder / "large.yaml").write_text("model: large.onnx\n")
    assert server.memory() > before + (90 << 20)

    (folder / "large.yaml").unlink()
    wait_until(lambda: server.memory() < before + (10 << 20))
    assert server.call("/v2/models/large/ready").status == 404


def test_it_does_not_start_without_what_it_was_told_to_serve(tmp_path):
    assert "has no config that loads" in cli("serve", tmp_path, "--port", 0, status=1).stderr

    save_times(1, tmp_path / "a.onnx")
    (tmp_path / "b.yaml").write_text("model: a.onnx\nname: a\n")
    done = cli("serve", tmp_path / "a.onnx", tmp_path / "b.yaml", "--port", 0, status=1)
    assert "another config has the name 'a'" in done.stderr
