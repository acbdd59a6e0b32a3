"""Embeds sentences with MiniLM, beside fastembed. See docs/tasks.md.

    scripts/with-clients python bench/embedding.py [--sentences 10000]

The exit status is 1 if the vectors differ.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from fastembed import TextEmbedding
from numpy.typing import NDArray
from sentences import CONFIG, MAX_TOKENS, minilm_folder, sentences

from mini_infer import tasks

Embed = Callable[[list[str]], NDArray[Any]]

TEXTS_IN_A_TURN = 1000


def open_fastembed(scratch: Path, threads: int) -> TextEmbedding:
    """On the same file. Its tokenizer.json would have every text padded to 128 tokens."""
    source = minilm_folder()
    for file in [*source.glob("*.json"), source / "onnx/model.onnx"]:
        shutil.copy(file, scratch)
    for name, change in [
        ("tokenizer.json", {"padding": None}),
        ("tokenizer_config.json", {"model_max_length": MAX_TOKENS, "max_length": MAX_TOKENS}),
    ]:
        (scratch / name).write_text(json.dumps(json.loads((scratch / name).read_text()) | change))

    name = "sentence-transformers/all-MiniLM-L6-v2"
    return TextEmbedding(name, specific_model_path=str(scratch), threads=threads)


def contestants(scratch: Path, threads: int) -> dict[str, Embed]:
    """fastembed sorts by length too."""
    peer = open_fastembed(scratch, threads)

    return {
        "Mini-Infer": tasks.Embedder(CONFIG, threads=threads).embed,
        "fastembed": lambda texts: np.stack(list(peer.embed(texts))),
        "fastembed, in batches of 32": lambda texts: np.stack(
            list(peer.embed(texts, batch_size=32))
        ),
    }


def main() -> None:
    onnxruntime.disable_telemetry_events()  # fastembed runs on it.

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=10_000)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    texts = sentences(args.sentences)

    with tempfile.TemporaryDirectory() as scratch:
        embedders = contestants(Path(scratch), args.threads)
    for embed in embedders.values():
        embed(texts[:16])

    # They take turns, so that a change in the machine's speed reaches all.
    seconds = dict.fromkeys(embedders, 0.0)
    for first in range(0, len(texts), TEXTS_IN_A_TURN):
        vectors = {}
        for name, embed in embedders.items():
            start = time.perf_counter()
            vectors[name] = embed(texts[first : first + TEXTS_IN_A_TURN])
            seconds[name] += time.perf_counter() - start
            if np.linalg.norm(vectors[name] - vectors["Mini-Infer"], axis=1).max() > 1e-4:
                raise SystemExit(f"{name}: a vector differs from ours")

    for name, taken in seconds.items():
        rate, ratio = len(texts) / taken, taken / seconds["Mini-Infer"]
        print(f"{name:30} {taken:6.1f} s {rate:6.0f} a second {ratio:5.2f} x")


if __name__ == "__main__":
    main()
