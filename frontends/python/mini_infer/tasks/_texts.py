"""The tasks that give numbers for texts: embed and rerank."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mini_infer import _core
from mini_infer._errors import Error, StatusCode, WrongType
from mini_infer._values import Value, from_engine
from mini_infer.tasks._model import Feed, TaskModel
from mini_infer.tasks._tokenizer import (
    Text,
    Tokenizer,
    find_tokenizer,
    read_description,
    trained_length,
)

Numbers = NDArray[np.float32]

_DEFAULT_BATCH = 64
_TEXTS_AT_ONCE = 4096  # Their tokens, and the model's outputs for each token, are held in memory.
_INPUTS: dict[str, Callable[[Any], list[int]]] = {
    "input_ids": lambda encoding: encoding.ids,
    "attention_mask": lambda encoding: [1] * len(encoding),
    "token_type_ids": lambda encoding: encoding.type_ids,
    "position_ids": lambda encoding: list(range(len(encoding))),
}
_POOLINGS = {"mean_tokens": "mean", "cls_token": "cls", "lasttoken": "last"}


class TruncationWarning(UserWarning):
    """A text had more tokens than `max_tokens`, and its end was left out."""


@dataclass
class TextBatch:
    indices: list[int]  # Of its texts, among all.
    lengths: list[int]
    feed: Feed


@dataclass
class Tokenized:
    batches: list[TextBatch]
    tokens: list[int]  # For each text: those that the model gets,
    lost: list[int]  # and those that were cut off.


def _checked(text: object) -> str:
    """Without the blanks at its ends, which sentence-transformers removes too."""
    if not isinstance(text, str):
        raise WrongType(f"expected a text, not {type(text).__name__}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Error("a text holds half of a surrogate pair, which is no character") from None
    return text.strip()


def _fixed(size: int | str) -> int | None:
    return size if isinstance(size, int) else None


class TextModel(TaskModel):
    """The steps before and after a run are apart, so that the server can queue the runs."""

    def _prepare(self) -> None:
        self._inputs = {
            info.name: info for info in self.model.engine.inputs if not info.has_default
        }
        if "input_ids" not in self._inputs or not all(
            name in _INPUTS and len(info.shape) == 2 for name, info in self._inputs.items()
        ):
            raise Error(
                f"the task {self.task} gives a model {', '.join(_INPUTS)}, each of rank 2, but "
                f"this one takes {', '.join(self._inputs)}"
            )
        self._types = {name: np.dtype(info.dtype) for name, info in self._inputs.items()}
        self._fixed_rows, self._fixed_length = map(_fixed, self._inputs["input_ids"].shape)
        if self._fixed_length and "attention_mask" not in self._inputs:
            raise Error("the model has a fixed length, and no attention_mask to hide the padding")

        path: Path = self.settings.get("tokenizer") or find_tokenizer(self.config.model)
        self._folder = path.parent
        max_tokens = self.settings.get("max_tokens") or trained_length(self._folder)
        self._tokenizer = Tokenizer(path, min(max_tokens, self._fixed_length or max_tokens))

        self.output_names = list(self.settings.get("outputs", ())) or [self._usual_output()]
        self.model.check_outputs(self.output_names)
        if len(self.output_names) > 1:
            raise Error(f"outputs: the task {self.task} reads only one")

    @property
    def max_tokens(self) -> int:
        return self._tokenizer.max_tokens

    def _usual_output(self) -> str:
        return next(iter(self.model.outputs))

    def _reduce(self, output: Numbers, lengths: list[int]) -> Numbers:
        """From the model's output to the result for each row."""
        raise NotImplementedError

    def tokenize(self, texts: Sequence[Text]) -> Tokenized:
        encodings, lost = self._tokenizer.encode(
            [
                (_checked(text[0]), _checked(text[1])) if type(text) is tuple else _checked(text)
                for text in texts
            ]
        )
        lengths = [len(encoding) for encoding in encodings]
        if 0 in lengths:
            raise Error(f"text {lengths.index(0)} has no tokens")

        padded = [self._fixed_length] * len(lengths) if self._fixed_length else lengths
        batches = [
            TextBatch(run, [lengths[i] for i in run], self._feed([encodings[i] for i in run]))
            for run in self.batch_rules.group(padded, self.settings.get("batch", _DEFAULT_BATCH))
        ]
        return Tokenized(batches, lengths, lost)

    def _feed(self, encodings: list[Any]) -> Feed:
        encodings = encodings * (self._fixed_rows or 1)  # Such a model gets one text at a time.
        length = self._fixed_length or max(map(len, encodings))

        feed = []
        for name, dtype in self._types.items():
            rows = [
                _INPUTS[name](encoding) + [0] * (length - len(encoding)) for encoding in encodings
            ]
            feed.append((name, _core.import_array(np.array(rows, dtype))))
        return feed

    def read_outputs(self, batch: TextBatch, outputs: list[Value]) -> Numbers:
        output = np.asarray(from_engine(outputs[0], as_numpy=True), np.float32)
        values = self._reduce(output[: len(batch.lengths)], batch.lengths)
        if not np.isfinite(values).all():
            raise Error("the model's result holds NaN or infinity", StatusCode.RUNTIME)
        return values

    @staticmethod
    def in_order(tokenized: Tokenized, results: Sequence[Numbers]) -> Numbers:
        """From the results of its batches."""
        if len(tokenized.tokens) == 1:
            return results[0]

        values = np.empty((len(tokenized.tokens), *results[0].shape[1:]), np.float32)
        for batch, result in zip(tokenized.batches, results, strict=True):
            values[batch.indices] = result
        return values

    def compute(self, tokenized: Tokenized) -> Numbers:
        replicas = len(self.settings["devices"])
        step = 1 if replicas == 1 else 4 * replicas

        results: list[Numbers] = []
        for first in range(0, len(tokenized.batches), step):
            batches = tokenized.batches[first : first + step]
            outputs = self.run_feeds([batch.feed for batch in batches])
            results += map(self.read_outputs, batches, outputs)
        return self.in_order(tokenized, results)

    def _compute_and_warn(self, texts: Sequence[Text], filler: Text) -> Numbers:
        if not texts:
            return self.compute(self.tokenize([filler]))[:0]

        parts, truncated = [], 0
        for first in range(0, len(texts), _TEXTS_AT_ONCE):
            tokenized = self.tokenize(texts[first : first + _TEXTS_AT_ONCE])
            parts.append(self.compute(tokenized))
            truncated += sum(map(bool, tokenized.lost))

        if truncated:
            message = f"{truncated} of {len(texts)} texts were cut to {self.max_tokens} tokens"
            warnings.warn(message, TruncationWarning, stacklevel=3)
        return np.concatenate(parts)

    def _refuse_output(self, output: Numbers, wanted: str) -> Error:
        return Error(
            f"output '{self.output_names[0]}' has the shape {list(output.shape)}, and the task "
            f"{self.task} needs {wanted}: name another under `outputs`"
        )


class Embedder(TextModel):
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
        return self._compute_and_warn([_checked(text) for text in texts], "a")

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
        return unit_length(vectors) if self._normalizes else vectors

    def shorten(self, vectors: Numbers, dimensions: int) -> Numbers:
        """For a model that was trained to keep its meaning in the first numbers."""
        if dimensions > vectors.shape[1]:
            raise Error(f"dimensions is {dimensions}, and the model gives {vectors.shape[1]}")
        shorter = np.ascontiguousarray(vectors[:, :dimensions])
        return unit_length(shorter) if self._normalizes else shorter


def unit_length(vectors: Numbers) -> Numbers:
    lengths = np.sqrt(np.add.reduce(vectors * vectors, axis=1, keepdims=True))
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


class Reranker(TextModel):
    task = "rerank"

    def _prepare(self) -> None:
        super()._prepare()

        # As in sentence-transformers, scores are probabilities unless the model says otherwise.
        described = read_description(self._folder / "config.json")
        activation = described.get("sentence_transformers", {}).get("activation_fn")
        activation = activation or described.get("sbert_ce_default_activation_function")
        self._normalizes = self.settings.get("normalize", not str(activation).endswith("Identity"))

    def score(self, pairs: Iterable[Sequence[str]]) -> Numbers:
        """How well each pair's text answers its query."""
        listed = list(pairs)
        if any(isinstance(pair, str) or len(pair) != 2 for pair in listed):
            raise WrongType("expected pairs of a query and a text")
        return self._compute_and_warn([(query, text) for query, text in listed], ("a", "a"))

    def rank(self, query: str, texts: Iterable[str]) -> list[tuple[int, float]]:
        """The index and the score of each text, the best first."""
        if isinstance(texts, str):
            raise WrongType("expected a list of texts, not one")
        return best_first(self._compute_and_warn([(query, text) for text in texts], ("a", "a")))

    def _reduce(self, output: Numbers, lengths: list[int]) -> Numbers:
        if output.shape[1:] not in ((), (1,), (2,)):
            raise self._refuse_output(output, "one score for each pair, or two")

        logits = output[:, 1] - output[:, 0] if output.shape[1:] == (2,) else output.reshape(-1)
        return np.exp(-np.logaddexp(0, -logits)) if self._normalizes else logits


def best_first(scores: Numbers) -> list[tuple[int, float]]:
    return sorted(enumerate(scores.tolist()), key=lambda entry: -entry[1])
