"""Ten minutes of good requests, bad ones, dropped connections and reloads. See docs/serving.md.

    python bench/soak.py [--minutes 10] [--pause 0.0]

The exit status is 1 if a good request is lost or gets a wrong answer, or if memory grows.
"""

import argparse
import http.client
import json
import random
import shutil
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from sentences import minilm_folder, sentences
from serving import serving

from mini_infer import tasks

CONFIG = "model: model.onnx\nname: minilm\ntask: embed\n"
GOOD_CLIENTS = 6
ALLOWED_GROWTH = 20 << 20


class Soak:
    def __init__(self, folder: Path, port: int) -> None:
        self.folder, self.port = folder, port
        self.texts = sentences(300)
        self.vectors = tasks.Embedder(folder / "minilm.yaml").embed(self.texts)
        self.counts: Counter[str] = Counter()
        self.memory: list[float] = []
        self._own = threading.local()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def good_request(self) -> None:
        """Each client keeps its connection, and never tries again."""
        if not hasattr(self._own, "connection"):
            self._own.connection = self.connect()
        chosen = random.sample(range(len(self.texts)), random.choice([1, 1, 1, 3]))
        request = {"model": "minilm", "input": [self.texts[index] for index in chosen]}
        self._own.connection.request("POST", "/v1/embeddings", json.dumps(request))

        vectors = [
            item["embedding"] for item in json.load(self._own.connection.getresponse())["data"]
        ]
        assert np.linalg.norm(vectors - self.vectors[chosen], axis=1).max() < 1e-4

    def bad_request(self) -> None:
        names = ("input_ids", "attention_mask", "token_type_ids")
        no_such_token = [
            {"name": name, "datatype": "INT64", "shape": [1, 9], "data": [value] * 9}
            for name, value in zip(names, (10**6, 1, 0), strict=True)
        ]
        path, body = random.choice(
            [
                ("/v2/models/minilm/infer", json.dumps({"inputs": no_such_token})),
                ("/v1/embeddings", json.dumps({"model": f"m{random.random()}", "input": "a"})),
                ("/v1/embeddings", json.dumps({"model": "minilm", "input": "a" * 2_000_000})),
                ("/v1/embeddings", "{" * 1000),
            ]
        )
        connection = self.connect()
        connection.request("POST", path, body)
        assert 400 <= connection.getresponse().status < 500

    def dropped_connection(self) -> None:
        """Before the end of its body, or while it is being run."""
        body = json.dumps({"model": "minilm", "input": self.texts[:100]})
        connection = self.connect()
        sent = body[: random.choice([50, len(body)])]
        connection.request("POST", "/v1/embeddings", sent, {"Content-Length": str(len(body))})
        time.sleep(random.random() / 100)
        connection.close()

    def change_of_files(self) -> None:
        """A broken config, a broken model, and then whole ones again."""
        step = self.counts["change_of_files"] % 3
        (self.folder / "minilm.yaml").write_text("model: [" if step == 0 else CONFIG)
        if step == 1:
            (self.folder / "model.onnx").write_bytes(b"broken")
        if step == 2:
            shutil.copyfile(minilm_folder() / "onnx/model.onnx", self.folder / "model.onnx")

    def metric(self, name: str) -> float:
        connection = self.connect()
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(name))

    def look_at_memory(self) -> None:
        self.memory.append(self.metric("process_resident_memory_bytes"))

    def repeat(self, action: Callable[[], None], pause: float, end: float) -> None:
        while time.monotonic() < end:
            action()
            self.counts.update([action.__name__])
            time.sleep(random.uniform(0.5, 1.5) * pause)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--pause", type=float, default=0, help="Seconds between a client's calls")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file in ("onnx/model.onnx", "tokenizer.json"):
            shutil.copyfile(minilm_folder() / file, folder / Path(file).name)
        (folder / "minilm.yaml").write_text(CONFIG)

        with serving(["-m", "mini_infer", "serve", str(folder / "minilm.yaml")]) as port:
            soak = Soak(folder, port)
            actions = [(soak.good_request, args.pause)] * GOOD_CLIENTS
            actions += [(soak.bad_request, 0.3), (soak.dropped_connection, 0.5)]
            actions += [(soak.change_of_files, 5), (soak.look_at_memory, 1)]

            end = time.monotonic() + 60 * args.minutes
            with ThreadPoolExecutor(len(actions)) as pool:
                list(pool.map(lambda action: soak.repeat(action[0], action[1], end), actions))
            loads = [soak.metric(f"mini_infer_{kind}_total") for kind in ("loads", "failed_loads")]

    fifths = [statistics.median(part) for part in np.array_split(soak.memory, 5)]
    print(dict(soak.counts), "{:.0f} versions loaded, {:.0f} refused".format(*loads))
    print("median RSS of each fifth, in MiB:", *(f"{size / 2**20:.0f}" for size in fifths))
    if fifths[-1] > fifths[1] + ALLOWED_GROWTH:
        raise SystemExit("memory has grown")


if __name__ == "__main__":
    main()
