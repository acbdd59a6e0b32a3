"""MiniLM on ONNX Runtime behind FastAPI, for bench/serving.py, which sets the variables."""

import asyncio
import base64
import os
import socket
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import orjson
import tokenizers
import uvicorn
from fastapi import FastAPI, Response
from pydantic import BaseModel
from sentences import MAX_TOKENS

folder = Path(os.environ["PEER_FOLDER"])
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(os.environ["PEER_THREADS_OF_A_RUN"])
provider = (
    "CUDAExecutionProvider" if os.environ["PEER_DEVICE"] == "cuda" else "CPUExecutionProvider"
)
session = onnxruntime.InferenceSession(folder / "onnx/model.onnx", options, [provider])
if session.get_providers()[0] != provider:
    raise SystemExit(f"this ONNX Runtime has no {provider}")

tokenizer = tokenizers.Tokenizer.from_file(folder / "tokenizer.json").compile()
truncation = tokenizers.Truncation(MAX_TOKENS)
runners = ThreadPoolExecutor(int(os.environ["PEER_RUNS_AT_ONCE"]))
largest_batch = int(os.environ["PEER_LARGEST_BATCH"])
app = FastAPI(
    telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
)


class Request(BaseModel):
    input: str


@dataclass(eq=False)
class Job:
    ids: list[int]
    vector: Future[Any] = field(default_factory=Future)


waiting: list[Job] = []
waiting_lock = threading.Lock()


def take_batch() -> list[Job]:
    """The oldest job, and those of the nearest lengths, so that little is padding."""
    with waiting_lock:
        batch = sorted(waiting, key=lambda job: abs(len(job.ids) - len(waiting[0].ids)))
        del batch[largest_batch:]
        for job in batch:
            waiting.remove(job)
    return batch


def run_a_batch() -> None:
    batch = take_batch()
    if not batch:
        return

    ids = np.zeros((len(batch), max(len(job.ids) for job in batch)), np.int64)
    mask = np.zeros_like(ids)
    for row, job in enumerate(batch):
        ids[row, : len(job.ids)] = job.ids
        mask[row, : len(job.ids)] = 1

    feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    sums = (mask[:, None].astype(np.float32) @ session.run(None, feed)[0])[:, 0]
    vectors = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    for job, vector in zip(batch, vectors, strict=True):
        job.vector.set_result(vector)


@app.post("/v1/embeddings")
async def embeddings(request: Request) -> Response:
    job = Job(list(tokenizer.encode(request.input, padding=None, truncation=truncation).ids))
    with waiting_lock:
        waiting.append(job)
    runners.submit(run_a_batch)

    vector = await asyncio.wrap_future(job.vector)
    item = {"object": "embedding", "index": 0, "embedding": base64.b64encode(vector).decode()}
    return Response(orjson.dumps({"object": "list", "data": [item]}), media_type="application/json")


if __name__ == "__main__":
    # Uvicorn's own workers share one socket, and then one of them takes most of the connections.
    listener = socket.create_server(("127.0.0.1", int(sys.argv[-1])), reuse_port=True)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print("listening", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
