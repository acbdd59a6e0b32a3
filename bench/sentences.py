"""What the benchmarks of text share: MiniLM, and English sentences of mixed lengths."""

import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

CONFIG = Path(__file__).parents[1] / "configs/embed_minilm.yaml"
MAX_TOKENS = 256


def minilm_folder() -> Path:
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["*.json", "onnx/model.onnx"])
    )


def sentences(count: int) -> list[str]:
    """Runs of words from Python's own manual. Half have 8 to 21 words, and a few over 60."""
    words = re.findall(r"[A-Za-z]+", " ".join(topics.values()))
    random = np.random.default_rng(0)
    lengths = np.clip(random.lognormal(np.log(13), 0.7, count).round(), 1, 150).astype(int)
    starts = random.integers(0, len(words) - 150, count)
    return [" ".join(words[at : at + n]) + "." for at, n in zip(starts, lengths, strict=True)]
