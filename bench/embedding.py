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
from fastembed import TextEmbedding
from numpy.typing import NDArray
from sentences import CONFIG, MAX_TOKENS, minilm_folder, sentences

from mini_infer import tasks

Embed = Callable[[list[str]], NDArray[Any]]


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
    peer = open_fastembed(scratch, threads)

    def sorted_first(texts: list[str]) -> NDArray[Any]:
        order = np.argsort([len(text.split()) for text in texts])
        vectors = np.stack(list(peer.embed([texts[index] for index in order], batch_size=32)))
        return vectors[np.argsort(order)]

    return {
        "Mini-Infer": tasks.Embedder(CONFIG, threads=threads).embed,
        "fastembed, as it comes": lambda texts: np.stack(list(peer.embed(texts))),
        "fastembed, on sorted texts in batches of 32": sorted_first,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=10_000)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    texts = sentences(args.sentences)

    with tempfile.TemporaryDirectory() as scratch:
        ours: tuple[NDArray[Any], float] | None = None
        for name, embed in contestants(Path(scratch), args.threads).items():
            embed(texts[:16])
            start = time.perf_counter()
            vectors = embed(texts)
            seconds = time.perf_counter() - start

            ours = ours or (vectors, seconds)
            if (error := np.linalg.norm(vectors - ours[0], axis=1).max()) > 1e-4:
                raise SystemExit(f"{name}: a vector differs from ours by {error:.2g}")
            rate, ratio = len(texts) / seconds, seconds / ours[1]
            print(f"{name:45} {seconds:6.1f} s {rate:6.0f} a second {ratio:5.2f} x", flush=True)


if __name__ == "__main__":
    main()
