"""The task embed: a vector for each text."""

from collections.abc import Iterable

import numpy as np

from mini_infer import _core
from mini_infer._errors import Error
from mini_infer.tasks._texts import Numbers, TextModel, checked_text
from mini_infer.tasks._tokenizer import read_description

_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "lasttoken": "last"}


class Embedder(TextModel):
    """Turns texts into vectors.

    `Embedder(target, **settings)` takes a config, a model or a model's folder, and the config's
    keys as keywords. Any number of threads may share it.
    """

    task = "embed"

    def _prepare(self) -> None:
        super()._prepare()
        self._normalizes = self.settings.get("normalize", True)
        self._pooling = self.settings.get("pooling") or self._trained_pooling()

    def _usual_output(self) -> str:
        if "sentence_embedding" in self.model.outputs and "pooling" not in self.settings:
            return "sentence_embedding"
        return super()._usual_output()

    def _trained_pooling(self) -> str:
        modules = self._folder / "modules.json"
        lacks_a_layer = modules.is_file() and b'.Dense"' in _core.read_file(modules)
        if lacks_a_layer and self.output_names != ["sentence_embedding"]:
            raise Error(
                f"{modules}: a Dense layer follows the pooling, and the ONNX model lacks it: "
                "export it with the output sentence_embedding, or set `pooling` to do without"
            )

        path = self._folder / "1_Pooling/config.json"
        modes = [
            value if key == "pooling_mode" else key.removeprefix("pooling_mode_")
            for key, value in read_description(path).items()
            if key.startswith("pooling_mode") and value
        ]
        pooling = " and ".join(_POOLINGS.get(str(mode), str(mode)) for mode in modes) or "mean"
        if pooling not in _POOLINGS.values():
            raise Error(f"{path}: pools by {pooling}, and there are only mean, cls and last")
        return pooling

    def embed(self, texts: str | Iterable[str]) -> Numbers:
        """A vector for one text, or a row for each of several."""
        if isinstance(texts, str):
            vector: Numbers = self._compute_and_warn([texts], "a")[0]
            return vector
        return self._compute_and_warn([checked_text(text) for text in texts], "a")

    def _reduce(self, output: Numbers, lengths: list[int]) -> Numbers:
        if output.ndim == 3 and output.shape[1] >= max(lengths):
            vectors = np.empty((len(output), output.shape[2]), np.float32)
            for vector, states, length in zip(vectors, output, lengths, strict=True):
                if self._pooling == "mean":
                    vector[:] = np.add.reduce(states[:length]) / length
                else:
                    vector[:] = states[0 if self._pooling == "cls" else length - 1]
        elif output.ndim == 2:
            vectors = output
        else:
            raise self._refuse_output(output, "a vector for each token or for each text")
        return _unit_length(vectors) if self._normalizes else vectors

    def shorten(self, vectors: Numbers, dimensions: int) -> Numbers:
        """Keeps each row's first numbers, for a model that was trained to be cut so."""
        if dimensions > vectors.shape[1]:
            raise Error(f"dimensions is {dimensions}, and the model gives {vectors.shape[1]}")
        shorter = np.ascontiguousarray(vectors[:, :dimensions])
        return _unit_length(shorter) if self._normalizes else shorter


def _unit_length(vectors: Numbers) -> Numbers:
    lengths = np.sqrt(np.add.reduce(vectors * vectors, axis=1, keepdims=True))
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)
