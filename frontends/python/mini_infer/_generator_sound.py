"""What a speech model of Whisper's kind needs before it writes: features, and its first tokens."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mini_infer import _core
from mini_infer._errors import Error, WrongType
from mini_infer._generator_files import read_settings

Floats = NDArray[np.floating[Any]]


def mel_filters(bands: int, window: int, rate: int) -> Floats:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz and 15 mel."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(rate / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))[:, None]

    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(window, 1 / rate)
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return np.asarray(np.maximum(triangles, 0) * 2 / (high - low))


class Listener:
    def __init__(self, engine: _core.Generator) -> None:
        self._engine = engine
        self._tokens = read_settings(engine.folder / "generation_config.json")

        settings = read_settings(engine.folder / "preprocessor_config.json")
        self.rate: int = settings.get("sampling_rate", 16000)
        self._seconds: int = settings.get("chunk_length", 30)
        self._window: int = settings.get("n_fft", 400)
        self._hop: int = settings.get("hop_length", 160)
        self._filters = mel_filters(settings.get("feature_size", 80), self._window, self.rate)

    def features(self, sound: object) -> _core.Tensor:
        """From samples, or from features that the caller has made."""
        array = np.asarray(sound)
        if array.dtype.kind == "f" and array.ndim == 1:
            array = self._log_mel(array)
        elif array.dtype.kind != "f" or array.shape[-2:-1] != self._filters.shape[:1]:
            raise WrongType(
                f"this model listens: give it one channel of floats from -1 to 1, at {self.rate} Hz"
            )
        if not np.isfinite(array).all():
            raise Error("the sound holds NaN or infinity")
        return _core.import_array(
            np.ascontiguousarray(array[None] if array.ndim == 2 else array, np.float32)
        )

    def start_tokens(self, features: _core.Tensor, language: str | None, task: str) -> list[int]:
        """Without a language, the model's likeliest."""
        if "no_timestamps_token_id" not in self._tokens:
            raise Error(
                f"{self._engine.folder}/generation_config.json lacks no_timestamps_token_id: "
                "export the model again"
            )
        first, last = self._tokens["decoder_start_token_id"], self._tokens["no_timestamps_token_id"]
        languages = {
            name.strip("<|>"): id for name, id in self._tokens.get("lang_to_id", {}).items()
        }
        tasks = self._tokens.get("task_to_id", {})

        if not languages or not self._tokens.get("is_multilingual", True):
            if language not in (None, "en") or task != "transcribe":
                raise Error("this model only transcribes English")
            return [first, last]

        if task not in tasks:
            raise Error(f"the task is '{task}', but must be one of {', '.join(tasks)}")
        if language is None:
            return [
                first,
                self._likeliest(features, first, set(languages.values())),
                tasks[task],
                last,
            ]
        if language not in languages:
            raise Error(f"the language is '{language}', but must be one of {', '.join(languages)}")
        return [first, languages[language], tasks[task], last]

    def _likeliest(self, features: _core.Tensor, first: int, allowed: set[int]) -> int:
        options = self._engine.defaults()
        options.max_new_tokens = 1
        options.temperature = 0
        options.stop_tokens = options.first_suppressed_tokens = []
        options.suppressed_tokens = list(set(range(self._engine.vocabulary_size)) - allowed)

        token = self._engine.stream([first], features, options).next()
        assert token is not None
        return token

    def _log_mel(self, samples: Floats) -> Floats:
        length = self._seconds * self.rate
        if len(samples) > length:
            raise Error(
                f"the sound lasts {len(samples) / self.rate:.1f} s at {self.rate} Hz, and the "
                f"model's context is {self._seconds} s: cut it into parts"
            )

        padded = np.pad(samples.astype(np.float64), (0, length - len(samples)))
        padded = np.pad(padded, self._window // 2, mode="reflect")
        frames = np.lib.stride_tricks.sliding_window_view(padded, self._window)[:: self._hop][:-1]
        power = np.abs(np.fft.rfft(frames * np.hanning(self._window + 1)[:-1])) ** 2

        # The range is cut to 80 dB, and moved to about -1 to 1.
        levels = np.log10(np.maximum(self._filters @ power.T, 1e-10))
        return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4)
