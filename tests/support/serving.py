"""`mini-infer serve` in a process of its own, on a free port of loopback."""

import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper

from support.engine import PREFIX
from support.models import ints, make_model, node

FOR_EVER = 2**60


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def slow_model(factor=1):
    """|x| times the factor, which takes as long as the largest of `turns` says."""
    info = helper.make_tensor_value_info
    body = helper.make_graph(
        [node("Identity", "go", "again"), node("Abs", "before", "after")],
        "body",
        [
            info("turn", TensorProto.INT64, []),
            info("go", TensorProto.BOOL, []),
            info("before", TensorProto.FLOAT, ["n", 2]),
        ],
        [info("again", TensorProto.BOOL, []), info("after", TensorProto.FLOAT, ["n", 2])],
    )
    nodes = [
        node("ReduceMax", "turns", "most", keepdims=0),
        node("Add", "most one", "count"),
        node("Loop", "count _ x", "size", body=body),
        node("Mul", "size factor", "y"),
    ]
    constants = {"one": ints(1), "factor": np.float32(factor)}
    return make_model(nodes, {"x": ["n", 2], "turns": (np.int64, ["n"])}, constants=constants)


def slow_request(x=1, turns=0):
    return {
        "inputs": [
            {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [x, -x]},
            {"name": "turns", "datatype": "INT64", "shape": [1], "data": [turns]},
        ]
    }


class Reply:
    def __init__(self, connection):
        response = connection.getresponse()
        self.status, self.headers, self.body = response.status, response.headers, response.read()
        connection.close()

    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)

    @property
    def error(self):
        error = json.loads(self.body)["error"]
        return self.status, error if isinstance(error, str) else error["message"]


class Server:
    def __init__(self, *arguments, env=None, program=(PREFIX / "bin/mini-infer",), **process):
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*program, "serve", *map(str, arguments), "--port", "0", "--threads", "1"],
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env=os.environ | (env or {}),
            **process,
        )
        announcement = self.process.stdout.readline()
        assert announcement, self.log
        self.port = int(announcement.rpartition(":")[2])
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, failure, *details):
        self.process.terminate()
        try:
            assert failure or self.process.wait(60) == 0, self.log
            assert "\nTraceback" not in self.log, self.log
        finally:
            self.process.kill()

    @contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def send(self, path, body=None, headers=None):
        """Returns the connection, for a Reply. With a body it is a POST."""
        connection = http.client.HTTPConnection(self.address, timeout=120)
        content = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, content, headers or {})
        return connection

    def call(self, path, body=None, headers=None):
        return Reply(self.send(path, body, headers))

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=120)

    def metric(self, name, **labels):
        lines = self.call("/metrics").body.decode().splitlines()
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        return sum(
            float(line.rpartition(" ")[2])
            for line in lines
            if line.startswith(f"mini_infer_{name}{{") and all(label in line for label in wanted)
        )

    def wait_for(self, name, value, **labels):
        wait_until(lambda: self.metric(name, **labels) == value)

    def memory(self, kind="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition(f"{kind}:")[2].split()[0])
