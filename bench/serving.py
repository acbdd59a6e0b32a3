"""Serves MiniLM to 32 clients on loopback, beside ONNX Runtime behind FastAPI. See docs/serving.md.

    scripts/setup bench test && python bench/serving.py [--device cuda]

In that order, since the peer needs a newer tokenizers than Transformers installs.
The load comes from wrk. The exit status is 1 if an answer is wrong or a request fails.
"""

import argparse
import base64
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sentences import CONFIG, minilm_folder, sentences

from mini_infer import tasks

# Sends the bodies of a file in turn, and reports as JSON.
WRK_SCRIPT = """
local requests, last = {}, 0
function init(args)
  for body in io.lines(args[1]) do
    local headers = {["Content-Type"] = "application/json"}
    requests[#requests + 1] = wrk.format("POST", "/v1/embeddings", headers, body)
  end
end
function request()
  last = last % #requests + 1
  return requests[last]
end
function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"rate": %f, "p50": %f, "p99": %f, "failed": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3, errors.status + errors.read + errors.write + errors.timeout))
end
"""


@dataclass(frozen=True)
class PeerSetup:
    processes: int
    runs_at_once: int
    threads_of_a_run: int
    largest_batch: int

    def __str__(self) -> str:
        spread = f"{self.processes} x {self.runs_at_once} x {self.threads_of_a_run}"
        return f"{spread}, batches to {self.largest_batch}"


def body_for(text: str) -> str:
    return json.dumps({"model": "minilm", "input": text, "encoding_format": "base64"})


class Client:
    """On a bare socket, so that a lone request's time is the server's and not a library's."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._answers = self._socket.makefile("rb")

    def embed(self, text: str) -> NDArray[Any]:
        body = body_for(text)
        head = "POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
        self._socket.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())

        while (line := self._answers.readline()).strip():
            if line.startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        encoded = json.loads(self._answers.read(length))["data"][0]["embedding"]
        return np.frombuffer(base64.b64decode(encoded), np.float32)


@contextmanager
def serving(command: list[object], copies: int = 1, **variables: object) -> Iterator[int]:
    """Each copy of the server prints a line once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    environment |= {"OPENBLAS_NUM_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
    words = [sys.executable, *map(str, command), "--port", str(port)]

    with ExitStack() as stack:
        outputs = []
        for _ in range(copies):
            process = subprocess.Popen(words, env=environment, stdout=subprocess.PIPE)
            outputs.append(stack.enter_context(process).stdout)
            stack.callback(process.terminate)
        if not all(output and output.readline() for output in outputs):
            raise SystemExit(f"{command} did not start")
        yield port


def peer_setups(device: str) -> list[PeerSetup]:
    """The ways to keep the device busy, with and without batches."""
    cores = len(os.sched_getaffinity(0))
    if device == "cuda":
        return [
            PeerSetup(processes, runs_at_once, 1, largest_batch)
            for processes in (1, 4)
            for runs_at_once, largest_batch in ((4, 1), (1, 32), (2, 32))
        ]
    return [
        PeerSetup(*spread, largest_batch)
        for spread in ((1, 1, cores), (1, cores, 1), (cores, 1, 1))
        for largest_batch in (1, 4, 8)
    ]


def contestants(args: argparse.Namespace) -> dict[str, Any]:
    ours: list[object] = ["-m", "mini_infer", "serve", CONFIG]
    ours += ["--device", args.device, "--precision", args.precision]
    servers = {"Mini-Infer": serving(ours)}
    if args.device == "cuda":
        servers["Mini-Infer, 4 workers"] = serving([*ours, "--workers", 4])

    for setup in peer_setups(args.device):
        servers[f"ONNX Runtime, {setup}"] = serving(
            [Path(__file__).with_name("serving_peer.py")],
            setup.processes,
            PEER_FOLDER=minilm_folder(),
            PEER_DEVICE=args.device,
            PEER_RUNS_AT_ONCE=setup.runs_at_once,
            PEER_THREADS_OF_A_RUN=setup.threads_of_a_run,
            PEER_LARGEST_BATCH=setup.largest_batch,
        )
    return servers


def load(port: int, scratch: Path, clients: int, seconds: int) -> dict[str, float]:
    command = [
        "wrk",
        "-t1",
        f"-c{clients}",
        f"-d{seconds}s",
        "--timeout=30s",
        f"-s{scratch}/wrk.lua",
    ]
    command += [f"http://127.0.0.1:{port}", "--", f"{scratch}/bodies"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    result: dict[str, float] = json.loads(report.splitlines()[-1])
    if result["failed"]:
        raise SystemExit(f"{result['failed']} requests failed")

    time.sleep(0.4)  # Until the requests that wrk has left behind are done.
    return result


def largest_error(port: int, texts: list[str], expected: NDArray[Any]) -> float:
    """They are sent all at once, so that the answers of shared runs are checked."""
    with ThreadPoolExecutor(len(texts)) as pool:
        answers = list(pool.map(lambda text: Client(port).embed(text), texts))
    return float(np.linalg.norm(answers - expected, axis=1).max())


def cost_of_serving(client: Client, embedder: tasks.Embedder, texts: list[str]) -> float:
    """The median, in milliseconds, of what a lone request takes beyond a call for the same text."""

    def times(embed: Any) -> NDArray[Any]:
        time.sleep(0.1)  # Until the other process's threads are asleep.
        ends = [time.perf_counter()]
        for text in texts:
            embed(text)
            ends.append(time.perf_counter())
        return np.diff(ends)

    extra = [times(client.embed) - times(embedder.embed) for _ in range(5)]
    return 1e3 * float(statistics.median(np.concatenate(extra)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    texts = sentences(10_000)
    embedder = tasks.Embedder(CONFIG, device=args.device, precision=args.precision)
    expected = tasks.Embedder(CONFIG).embed(texts[:32])
    tolerance = 1e-4 if (args.device, args.precision) == ("cpu", "fp32") else 1e-2

    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        scratch = Path(folder)
        (scratch / "wrk.lua").write_text(WRK_SCRIPT)
        (scratch / "bodies").write_text("\n".join(map(body_for, texts)))

        ports = {name: servers.enter_context(server) for name, server in contestants(args).items()}
        for name, port in ports.items():
            if largest_error(port, texts[: len(expected)], expected) > tolerance:
                raise SystemExit(f"{name}: a vector is wrong")

        # They take turns, so that a change in the machine's speed reaches all. The first round only
        # warms them up.
        rounds = [
            {name: load(port, scratch, args.clients, args.seconds) for name, port in ports.items()}
            for _ in range(1 + args.rounds)
        ][1:]
        cost = cost_of_serving(Client(ports["Mini-Infer"]), embedder, texts[:50])

    print("The peer's figures are its processes, runs at once, and threads of a run.")
    for name in ports:
        rate, p50, p99 = (
            statistics.median(one[name][key] for one in rounds) for key in ("rate", "p50", "p99")
        )
        print(f"{name:42} {rate:6.0f} a second, p50 {p50:6.1f} ms, p99 {p99:6.1f} ms")
    print(f"A lone request takes {cost:.2f} ms more than a direct call.")


if __name__ == "__main__":
    main()
