"""Seeded inputs of the kinds that the real files take."""

from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
from measuring import Tensors
from PIL import Image, ImageDraw, ImageFont

Random = np.random.Generator
Inputs = Callable[[Random], Tensors]

# On random tokens a decoder is too unstable to compare. These are two tokenizers' for "The train to
# the coast leaves at nine, and the market opens an hour later. Most people buy bread, fish and
# flowers, then walk along the river until the rain begins."
_BERT_TOKENS = [
    1996, 3345, 2000, 1996, 3023, 3727, 2012, 3157, 1010, 1998, 1996, 3006, 7480, 2019, 3178, 2101,
    1012, 2087, 2111, 4965, 7852, 1010, 3869, 1998, 4870, 1010, 2059, 3328, 2247, 1996, 2314, 2127,
    1996, 4542, 4269, 1012,
]  # fmt: skip
_SMOLLM_TOKENS = [
    504, 4445, 288, 260, 4051, 3711, 418, 7462, 28, 284, 260, 2342, 10573, 354, 5353, 1916, 30,
    3529, 701, 4571, 6956, 28, 2698, 284, 5504, 28, 965, 4549, 1683, 260, 4626, 1793, 260, 5249,
    5634, 30,
]  # fmt: skip


def _excerpt(tokens: list[int], length: int, random: Random) -> list[int]:
    start = int(random.integers(len(tokens)))
    return [tokens[(start + place) % len(tokens)] for place in range(length)]


def picture(name: str, shape: tuple[int, ...], low: float, high: float) -> Inputs:
    """Lines of digits on a blotchy ground. Noise would leave a detector with nothing to say."""

    def one(random: Random) -> npt.NDArray[Any]:
        _, channels, height, width = shape
        ground = random.integers(120, 256, (6, 6, 3), np.uint8)
        image = Image.fromarray(ground).resize((width, height), Image.Resampling.BICUBIC)
        lines = "\n".join(str(random.integers(10**11, 10**12)) for _ in range(height // 48))
        ImageDraw.Draw(image).text((4, 2), lines, "black", ImageFont.load_default(36), spacing=12)
        return np.asarray(image).transpose(2, 0, 1)[:channels]

    def make(random: Random) -> Tensors:
        batch = np.stack([one(random) for _ in range(shape[0])])
        return {name: (low + (high - low) / 255 * batch).astype(np.float32)}

    return make


def _hum(random: Random, *shape: int) -> npt.NDArray[np.float32]:
    time = np.arange(np.prod(shape)) / 16000
    tones = sum(np.sin(2 * np.pi * 140 * k * time) / k for k in range(1, 12))
    return (0.1 * tones + random.normal(0, 0.01, time.shape)).astype(np.float32).reshape(shape)


def audio_chunk(random: Random) -> Tensors:
    state = np.zeros((2, 1, 128), np.float32)
    return {"input": _hum(random, 1, 576), "state": state, "sr": np.array(16000)}


def audio_chunks(random: Random) -> Tensors:
    state = np.zeros((1, 1, 128), np.float32)
    return {"input": _hum(random, 300, 576), "h": state, "c": state}


def file_bytes(random: Random) -> Tensors:
    return {"bytes": random.integers(32, 127, (1, 2048), np.int32)}


def hebrew_letters(random: Random) -> Tensors:
    return {"input_1": random.integers(1, 40, (1, 64)).astype(np.float32)}


def arabic_letters(random: Random) -> Tensors:
    letters = random.integers(1, 40, (1, 64))
    return {"char_inputs": letters, "diac_inputs": 0 * letters, "input_lengths": np.array([64])}


def flowers(random: Random) -> Tensors:
    return {"float_input": random.uniform(1, 7, (3, 2)).astype(np.float32)}


def sentences(random: Random) -> Tensors:
    """Two, of which the second is padded."""
    texts = [[101, *_excerpt(_BERT_TOKENS, length, random), 102] for length in (62, 39)]
    ids = np.array([text + [0] * (64 - len(text)) for text in texts])
    return {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}


def piper_phonemes(random: Random) -> Tensors:
    """Those of "The train leaves at nine.", at a random pace, with the model's own noise off."""
    sounds = [41, 59, 3, 32, 88, 120, 18, 74, 26, 3, 24, 120, 21, 122, 34, 38, 3, 39, 32, 3]
    sounds += [26, 120, 14, 74, 26, 10]
    ids = [1, 0, *(each for sound in sounds for each in (sound, 0)), 2]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, random.uniform(0.8, 1.2), 0], np.float32),
    }


def kokoro_phonemes(random: Random) -> Tensors:
    """Those of "Hello world.", in a random voice."""
    return {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]]),
        "style": random.normal(0, 0.03, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


def prompt(layers: int, heads: int, head_size: int) -> Inputs:
    def make(random: Random) -> Tensors:
        ids = np.array([_excerpt(_SMOLLM_TOKENS, 32, random)])
        cache = {
            f"past_key_values.{layer}.{part}": np.zeros((1, heads, 0, head_size), np.float32)
            for layer in range(layers)
            for part in ("key", "value")
        }
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), **cache}

    return make


def next_token(feed: Tensors, outputs: Tensors) -> Tensors:
    """What follows a decoder's run."""
    cache = {
        name.replace("present", "past_key_values"): array
        for name, array in outputs.items()
        if name.startswith("present")
    }
    mask = np.pad(feed["attention_mask"], [(0, 0), (0, 1)], "edge")
    return {"input_ids": outputs["logits"][:, -1:].argmax(-1), "attention_mask": mask, **cache}
