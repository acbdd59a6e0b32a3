"""`--workers`: several processes behind one port."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest
from support import cli
from support.serving import FOR_EVER, Reply, Server, slow_model, slow_request, wait_until

INFER = "/v2/models/slow/infer"


@pytest.fixture
def model(tmp_path):
    onnx.save(slow_model(), tmp_path / "slow.onnx")
    return tmp_path / "slow.onnx"


def workers_of(server):
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [
        int(each) for each in children if "spawn_main" in Path(f"/proc/{each}/cmdline").read_text()
    ]


def answer(server, x):
    return server.call(INFER, slow_request(x)).json()["outputs"][0]["data"][0]


def answers(server, count):
    """On so many connections that every worker gets some."""
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda x: answer(server, x), range(count)))


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) == 0


def test_each_answers_reloads_and_is_counted(model):
    with Server(model, "--workers", 2) as server:
        assert answers(server, 40) == list(range(40))

        onnx.save(slow_model(3), model)
        server.wait_for("loads_total", 4)
        assert answers(server, 40) == list(range(0, 120, 3))

        server.wait_for("requests_total", 80, status=200)
        assert server.metric("requests_total", worker=0) > 0
        assert server.metric("requests_total", worker=1) > 0
        assert server.call("/metrics").body.count(b"# TYPE mini_infer_requests_total") == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_them_answer_what_they_have(model, number):
    with Server(model, "--workers", 2, start_new_session=True) as server:
        endless = server.send(INFER, slow_request(turns=FOR_EVER))
        server.wait_for("active_requests", 1)
        last = server.send(INFER, slow_request(7))
        os.killpg(server.process.pid, number)  # as a terminal does

        wait_until(lambda: not is_listening(server))
        assert server.process.poll() is None
        endless.close()
        assert Reply(last).json()["outputs"][0]["data"] == [7, 7]
        assert server.process.wait(60) == 0


def test_a_second_ctrl_c_does_not_wait(model):
    server = Server(model, "--workers", 2)
    endless = server.send(INFER, slow_request(turns=FOR_EVER))
    server.wait_for("active_requests", 1)
    server.process.send_signal(signal.SIGINT)
    wait_until(lambda: not is_listening(server))

    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(60) != 0
    with pytest.raises(ConnectionError):
        Reply(endless)


def test_no_module_comes_from_the_working_folder(model, tmp_path):
    (tmp_path / "signal.py").write_text("raise SystemExit(9)")
    with Server(model, "--workers", 2, cwd=tmp_path, env={"PYTHONPATH": ""}) as server:
        assert answer(server, 2) == 2


def test_when_one_is_killed_the_server_ends_and_says_so(model):
    server = Server(model, "--workers", 2)
    os.kill(workers_of(server)[1], signal.SIGKILL)
    assert server.process.wait(60) == 1
    assert "a worker ended with status -9" in server.log
    assert not is_listening(server)


def test_none_outlives_the_first_process(model, tmp_path):
    server = Server(model, "--workers", 2, env={"TMPDIR": str(tmp_path)})
    assert answer(server, 2) == 2
    server.process.kill()

    # They share its standard output, which ends when the last has gone.
    assert server.process.stdout.read() == ""
    assert server.process.wait() == -signal.SIGKILL


def test_a_broken_model_is_reported_once(model):
    model.write_text("not a model")
    message = cli("serve", model, "--port", 0, "--workers", 2, status=1).stderr
    assert message.count("error:") == 1
    assert "slow.onnx" in message


def test_a_second_server_does_not_join_the_port(model):
    with Server(model, "--workers", 2) as server:
        second = cli("serve", model, "--port", server.port, "--workers", 2, status=1)
        assert "Address already in use" in second.stderr
