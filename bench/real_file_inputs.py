"""Seeded inputs of the kinds that the real files take."""

from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
from cpu_turn import Tensors
from PIL import Image, ImageDraw, ImageFont

Random = np.random.Generator
Inputs = Callable[[Random], Tensors]


def picture(name: str, shape: tuple[int, ...], low: float, high: float) -> Inputs:
    """Lines of digits on a blotchy ground. Noise would leave a detector with nothing to say."""

    def one(random: Random) -> npt.NDArray[Any]:
        _, channels, height, width = shape
        ground = random.integers(120, 256, (6, 6, 3), np.uint8)
        image = Image.fromarray(ground).resize((width, height), Image.Resampling.BICUBIC)
        lines = "\n".join(str(random.integers(10**11, 10**12)) for _ in range(height // 48))
        ImageDraw.Draw(image).text((4, 2), lines, "black", ImageFont.load_default(36), spacing=12)
        return np.asarray(image).transpose(2, 0, 1)[:channels] / 255

    def make(random: Random) -> Tensors:
        batch = np.stack([one(random) for _ in range(shape[0])])
        return {name: (low + (high - low) * batch).astype(np.float32)}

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
    ids = random.integers(1000, 20000, (2, 64))
    mask = (np.arange(64) < [[64], [41]]).astype(np.int64)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": 0 * ids}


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


def next_token(layers: int, heads: int, head_size: int, past: int = 64) -> Inputs:
    def make(random: Random) -> Tensors:
        shape = (1, heads, past, head_size)
        cache = {
            f"past_key_values.{layer}.{part}": random.normal(0, 0.5, shape).astype(np.float32)
            for layer in range(layers)
            for part in ("key", "value")
        }
        ids = random.integers(1000, 20000, (1, 1))
        return {"input_ids": ids, "attention_mask": np.ones((1, past + 1), np.int64), **cache}

    return make
