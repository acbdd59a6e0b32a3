"""Finds speech in two audio streams at once, with one session and a state for each.

    pip install --no-deps silero-vad
    python examples/two_streams.py first.wav second.wav

The files are mono, with 16 bits at 16 kHz. The model is Silero VAD (MIT licence), from its package.
"""

import argparse
import wave
from collections.abc import Iterator
from importlib.metadata import distribution
from itertools import zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import mini_infer

RATE = 16000
CHUNK = 512
CONTEXT = 64  # The model wants this many of the samples before each chunk too.


def chunks(path: Path) -> Iterator[NDArray[np.float32]]:
    with wave.open(str(path)) as file:
        if (file.getnchannels(), file.getsampwidth(), file.getframerate()) != (1, 2, RATE):
            raise SystemExit(f"{path} must be mono, with 16 bits at 16 kHz")
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)

    sound = np.pad(samples / 32768, (CONTEXT, 0)).astype(np.float32)
    for start in range(0, len(samples) - CHUNK + 1, CHUNK):
        yield sound[None, start : start + CONTEXT + CHUNK]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs=2, type=Path)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    model = str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx"))
    session = mini_infer.InferenceSession(model, device=args.device, state={"stateN": "state"})
    states = [session.create_state() for _ in args.files]

    print("seconds\tfirst\tsecond")
    for turn, sounds in enumerate(zip_longest(*map(chunks, args.files))):
        row = [f"{turn * CHUNK / RATE:.3f}"]
        for sound, state in zip(sounds, states, strict=True):
            if sound is None:
                row.append("")
            else:
                (speech,) = session.run(None, {"input": sound, "sr": RATE}, state=state)
                row.append(f"{speech[0, 0]:.4f}")
        print(*row, sep="\t")


if __name__ == "__main__":
    main()
