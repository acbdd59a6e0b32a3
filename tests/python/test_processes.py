"""Threads, forks, signals and other libraries in one process."""

import itertools
import os
import subprocess
import sys
import textwrap
import threading
from importlib.util import find_spec

import numpy as np
import pytest
from support import PREFIX, ROOT, make_model, node
from support.control_flow import loop
from support.interrupts import interrupt

import mini_infer

LENET = ROOT / "models/lenet5/lenet5.onnx"
TOY_DEVICE = PREFIX / "examples/packs/toy_device"

PRELUDE = f"""
import os, sys, threading
import numpy as np
LENET, TOY_DEVICE = {str(LENET)!r}, {str(TOY_DEVICE)!r}
feed = {{"input": np.ones((64, 1, 28, 28), np.float32)}}
"""


def python(code, **environment):
    """Runs the code in a process of its own, which must end cleanly and in silence."""
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | environment
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def counting_loop():
    """Adds 1 to x, n times."""
    adding = loop("n _ x", "y", [node("Add", "sum one", "next")], "sum", "next")
    inputs = {"n": (np.int64, []), "x": [1]}
    return make_model(adding, inputs, constants={"one": np.float32([1])}).SerializeToString()


def test_another_thread_can_terminate_a_run():
    # The timer's thread can only run if the endless run has released the GIL.
    session = mini_infer.InferenceSession(counting_loop())
    options = mini_infer.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(mini_infer.Error) as caught:
        session.run(None, {"n": 2**62, "x": [0]}, options)
    assert caught.value.code == mini_infer.StatusCode.CANCELLED

    options.terminate = False
    assert session.run(None, {"n": 3, "x": [0]}, options)[0].tolist() == [3]


def test_ctrl_c_ends_an_endless_loop():
    session = mini_infer.InferenceSession(counting_loop())
    interrupt(lambda: session.run(None, {"n": 2**62, "x": [0]}), after=0.2)
    assert session.run(None, {"n": 3, "x": [0]})[0].tolist() == [3]


def test_a_cpu_session_has_its_threads_after_a_fork_from_a_busy_process():
    output = python("""
        import mini_infer
        session = mini_infer.InferenceSession(LENET, threads=2)
        (expected,) = session.run(None, feed)

        stop = threading.Event()
        def keep_busy():
            while not stop.is_set():
                session.run(None, feed)
        busy = threading.Thread(target=keep_busy)
        busy.start()

        for _ in range(10):
            if os.fork() == 0:
                np.testing.assert_allclose(session.run(None, feed)[0], expected, atol=1e-4)
                print(len(os.listdir("/proc/self/task")), flush=True)
                sys.exit()
            assert os.wait()[1] == 0
        stop.set()
        busy.join()
    """)
    assert output.split() == ["2"] * 10


def test_a_session_on_a_device_raises_after_a_fork():
    output = python("""
        import mini_infer
        session = mini_infer.InferenceSession(
            LENET, device="toy", pack_dirs=TOY_DEVICE, log_level="error")
        session.run(None, feed)
        if os.fork() == 0:
            try:
                session.run(None, feed)
            except mini_infer.Error as error:
                print(error)
            sys.exit()
        assert os.wait()[1] == 0
        session.run(None, feed)
    """)
    assert "cannot run after a fork" in output


def test_the_process_exits_while_a_daemon_thread_runs():
    output = python("""
        import mini_infer, time
        session = mini_infer.InferenceSession(LENET)
        def keep_busy():
            while True:
                session.run(None, feed)
        for _ in range(2):
            threading.Thread(target=keep_busy, daemon=True).start()
        time.sleep(0.2)
        print("done")
    """)
    assert output == "done\n"


PEERS = ["mini_infer", "onnx", "onnxruntime"] + ["torch"] * bool(find_spec("torch"))


@pytest.mark.parametrize("order", list(itertools.permutations(PEERS)), ids="-".join)
def test_any_import_order(order):
    output = python(f"""
        import {", ".join(order)}
        onnxruntime.disable_telemetry_events()
        one = {{"input": feed["input"][:1]}}
        model = onnx.load(LENET)
        onnx.checker.check_model(model)
        ours, theirs = (
            engine.InferenceSession(model.SerializeToString()).run(None, one)[0]
            for engine in (mini_infer, onnxruntime)
        )
        print(np.abs(ours - theirs).max())
    """)
    assert float(output) < 1e-4


def test_a_wheel_adds_its_packs_through_the_entry_point(tmp_path):
    (tmp_path / "toy_packs").mkdir()
    (tmp_path / "toy_packs/toy_device.so").symlink_to(TOY_DEVICE / "toy_device.so")
    record = tmp_path / "toy_packs-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: toy-packs\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[mini_infer.packs]\ntoy = toy_packs\n")

    output = python(
        """
        import mini_infer
        session = mini_infer.InferenceSession(LENET, device="toy", log_level="error")
        print(session.get_providers(), flush=True)
        os.execv(sys.executable, [sys.executable, "-m", "mini_infer", "packs"])
        """,
        PYTHONPATH=f"{tmp_path}:{os.environ['PYTHONPATH']}",
    )
    assert "['TOYExecutionProvider', 'CPUExecutionProvider']" in output
    assert f"{tmp_path}/toy_packs/toy_device.so" in output
