"""Batching, cancelling, limits and SIGTERM. A request that never ends holds the others back."""

import gzip
import io
import socket

import numpy as np
import onnx
import pytest
from PIL import Image
from support import make_model, measures_memory, node, tiny_detectors
from support.serving import FOR_EVER, Reply, Server, slow_model, slow_request, wait_until
from support.tiny_encoders import write_folder

INFER = "/v2/models/slow/infer"
LIMITS = {"queue": 9, "body-bytes": 2**20, "json-bytes": 2**18, "output-bytes": 2**20}
LIMITS |= {"texts": 4, "characters": 100, "pixels": 10_000}


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    onnx.save(slow_model(), folder / "slow.onnx")
    onnx.save(
        make_model(node("ConstantOfShape", "x", "y"), {"x": (np.int64, [1])}), folder / "zeros.onnx"
    )
    return [
        *folder.glob("*.onnx"),
        write_folder(folder / "embedder"),
        tiny_detectors.write_config(folder),
    ]


@pytest.fixture(scope="module")
def server(targets):
    with Server(*targets, *(f"--max-{name}={limit}" for name, limit in LIMITS.items())) as server:
        yield server


def obstruct(server):
    runs = server.metric("runs_total", model="slow")
    connection = server.send(INFER, slow_request(turns=FOR_EVER))
    server.wait_for("runs_total", runs + 1, model="slow")
    return connection


def answer_of(connection):
    return Reply(connection).json()["outputs"][0]["data"]


def test_waiting_requests_share_a_run_and_a_full_queue_refuses(server):
    obstruction = obstruct(server)
    runs = server.metric("runs_total", model="slow")
    waiting = [server.send(INFER, slow_request(x)) for x in range(8)]
    server.wait_for("active_requests", 9, model="slow")

    refused = server.call(INFER, slow_request())
    assert (refused.status, refused.headers["retry-after"]) == (429, "1")
    assert server.call("/v1/embeddings", {"model": "embedder", "input": "w1"}).status == 200

    obstruction.close()
    assert list(map(answer_of, waiting)) == [[x, x] for x in range(8)]
    assert server.metric("runs_total", model="slow") == runs + 1


def test_a_client_that_leaves_the_queue_is_never_run(server):
    obstruction = obstruct(server)
    left, jobs = (
        server.metric("requests_total", status=499),
        server.metric("jobs_total", model="slow"),
    )
    leaving = server.send(INFER, slow_request(turns=FOR_EVER))
    server.wait_for("active_requests", 2, model="slow")
    leaving.close()
    server.wait_for("requests_total", left + 1, status=499)

    obstruction.close()
    assert answer_of(server.send(INFER, slow_request(3))) == [3, 3]
    assert server.metric("jobs_total", model="slow") == jobs + 1


def black_picture(side):
    Image.new("L", (side, side)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def zeros(count):
    return {"inputs": [{"name": "x", "datatype": "INT64", "shape": [1], "data": [count]}]}


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        (INFER, b" " * (2**20 + 1), "--max-body-bytes"),
        (INFER, b" " * (2**18 + 1), "--max-json-bytes"),
        ("/v1/embeddings", {"model": "embedder", "input": ["w1"] * 5}, "--max-texts"),
        ("/v1/embeddings", {"model": "embedder", "input": "w" * 101}, "--max-characters"),
        ("/v1/detect?model=detector", black_picture(101), "the limit is 10000 pixels"),
        ("/v2/models/zeros/infer", zeros(2**16), "--max-output-bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_beyond_a_limit(server, path, body, cause):
    status, message = server.call(path, body).error
    assert status == 413 and cause in message


def test_a_huge_body_is_refused_before_it_comes(server):
    assert server.call(INFER, b"", {"Content-Length": str(2**40)}).status == 413


@measures_memory
def test_what_never_ends_costs_no_memory(server):
    before = server.memory("VmHWM")
    assert server.call(INFER, (bytes(2**20) for _ in range(100))).status == 413
    assert (
        server.call(INFER, gzip.compress(bytes(100 << 20)), {"Content-Encoding": "gzip"}).status
        == 413
    )

    with server.connect() as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET / HTTP/1.1\r\nEndless: " + b"a" * (100 << 20))
    assert server.memory("VmHWM") - before < 20 << 20


@pytest.mark.parametrize(("kibibytes", "status"), [(63, 200), (65, 400)])
def test_headers_that_come_in_one_piece_have_the_same_limit(server, kibibytes, status):
    with server.paused():
        request = server.send(INFER, slow_request(), {"Long": "a" * (kibibytes << 10)})
    reply = Reply(request)
    assert reply.status == status
    assert (b"The headers have more than" in reply.body) == (status == 400)


def test_large_bodies_share_a_budget(server):
    def is_busy():
        return server.call(INFER, bytes(2**17)).status == 429

    uploads = [server.send(INFER, b"", {"Content-Length": str(2**20)}) for _ in range(4)]
    wait_until(is_busy)
    assert answer_of(server.send(INFER, slow_request(2))) == [2, 2]

    for upload in uploads:
        upload.close()
    wait_until(lambda: not is_busy())


def test_sigterm_loses_no_request(targets):
    with Server(*targets) as server:
        obstruction = obstruct(server)
        waiting = [server.send(INFER, slow_request(x)) for x in range(20)]
        server.process.terminate()

        def has_stopped_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port)) != 0

        wait_until(has_stopped_listening)
        obstruction.close()
        assert list(map(answer_of, waiting)) == [[x, x] for x in range(20)]
        assert server.process.wait(60) == 0
