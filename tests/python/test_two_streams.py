"""The example that runs Silero VAD over two interleaved streams, against ONNX Runtime."""

import io
import subprocess
import sys
import wave
from importlib.metadata import distribution

import numpy as np
import onnxruntime
import pytest
from support import ROOT, needs_gpu

RATE, CHUNK, CONTEXT = 16000, 512, 64


def vowels(pitch, syllables_a_second):
    """Harmonics under two formants, which come and go. The model takes some of it for speech."""
    time = np.arange(60 * CHUNK) / RATE
    phase = 2 * np.pi * pitch * (time + 0.01 * np.sin(9 * time))
    sound = sum(
        np.sin(overtone * phase) / (1 + ((overtone * pitch - formant) / 120) ** 2)
        for overtone in range(1, 25)
        for formant in (700, 1200)
    )
    sound *= np.maximum(np.sin(2 * np.pi * syllables_a_second * time), 0)
    return (sound / np.abs(sound).max() * 20000).astype(np.int16)


def speech_alone(samples):
    model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    peer = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    sound = np.pad(samples.astype(np.float32) / 32768, (CONTEXT, 0))

    state, chances = np.zeros((2, 1, 128), np.float32), []
    for start in range(0, len(samples), CHUNK):
        feed = {"input": sound[None, start : start + CONTEXT + CHUNK], "sr": np.array(RATE)}
        chance, state = peer.run(None, feed | {"state": state})
        chances.append(chance.item())
    return chances


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_each_stream_gets_what_it_would_get_alone(device, tmp_path):
    streams = {tmp_path / "low.wav": vowels(110, 2), tmp_path / "high.wav": vowels(210, 3)}
    for path, samples in streams.items():
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(samples.tobytes())

    command = [sys.executable, ROOT / "examples/two_streams.py", *streams, "--device", device]
    table = np.loadtxt(io.StringIO(subprocess.check_output(command, text=True)), skiprows=1)

    expected = np.transpose([speech_alone(samples) for samples in streams.values()])
    assert np.ptp(expected, axis=0).min() > 0.3
    np.testing.assert_allclose(table[:, 1:], expected, atol=2e-4)
