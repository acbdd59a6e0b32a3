"""What embed and rerank share: from texts to batches of tokens, and back to their order."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mini_infer import _core
from mini_infer._errors import Error, StatusCode, WrongType
from mini_infer._values import Value, from_engine
from mini_infer.tasks._model import Feed, TaskModel
from mini_infer.tasks._tokenizer import Text, Tokenizer, find_tokenizer, trained_length

Numbers = NDArray[np.float32]

_DEFAULT_BATCH = 64
_TEXTS_AT_ONCE = 4096  # Their tokens, and the model's outputs for each token, are held in memory.
_INPUTS: dict[str, Callable[[Any], list[int]]] = {
    "input_ids": lambda encoding: encoding.ids,
    "attention_mask": lambda encoding: [1] * len(encoding),
    "token_type_ids": lambda encoding: encoding.type_ids,
    "position_ids": lambda encoding: list(range(len(encoding))),
}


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


def checked_text(text: object) -> str:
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
        """The most tokens of a text, or of a pair, that the model gets."""
        return self._tokenizer.max_tokens

    def _usual_output(self) -> str:
        return next(iter(self.model.outputs))

    def _reduce(self, output: Numbers, lengths: list[int]) -> Numbers:
        """From the model's output to the result for each row."""
        raise NotImplementedError

    def tokenize(self, texts: Sequence[Text]) -> Tokenized:
        encodings, lost = self._tokenizer.encode(
            [
                (checked_text(text[0]), checked_text(text[1]))
                if type(text) is tuple
                else checked_text(text)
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
