"""MiniLM on ONNX Runtime behind FastAPI, for bench/serving.py, which sets the variables."""

import asyncio
import base64
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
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
app = FastAPI(
    telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
)


class Request(BaseModel):
    input: str


def embed(text: str) -> Any:
    ids = np.array([tokenizer.encode(text, padding=None, truncation=truncation).ids])
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    mean = session.run(None, feed)[0][0].mean(axis=0)
    return mean / np.sqrt((mean * mean).sum())


@app.post("/v1/embeddings")
async def embeddings(request: Request) -> Response:
    vector = await asyncio.get_running_loop().run_in_executor(runners, embed, request.input)
    item = {"object": "embedding", "index": 0, "embedding": base64.b64encode(vector).decode()}
    return Response(orjson.dumps({"object": "list", "data": [item]}), media_type="application/json")


if __name__ == "__main__":
    # Uvicorn's own workers share one socket, and then one of them takes most of the connections.
    listener = socket.create_server(("127.0.0.1", int(sys.argv[-1])), reuse_port=True)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print("listening", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
