"""What each task of text makes of the lines of a file."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from mini_infer._errors import Error
from mini_infer._generator import Generator
from mini_infer._generator_options import NAMES as OPTION_NAMES
from mini_infer.tasks._reranker import Reranker
from mini_infer.tasks._result_files import Result
from mini_infer.tasks._texts import TextModel
from mini_infer.tasks._tokenizer import Text

Fields = dict[str, Any]


def _text_in(fields: Fields, key: str, advice: str = "") -> str:
    if not isinstance(text := fields.get(key), str):
        raise Error(f'has no text under "{key}"{advice}')
    return text


class Scoring:
    """Embeds or reranks."""

    # Enough for texts of similar lengths to meet, and so few that an interruption loses little.
    lines_at_once = 512

    def __init__(self, model: TextModel, query: str | None) -> None:
        self._model, self._query = model, query

    def read(self, fields: Fields) -> Text:
        if not isinstance(self._model, Reranker):
            return _text_in(fields, "text")
        query = _text_in({"query": self._query} | fields, "query", ", and there is no --query")
        return query, _text_in(fields, "text")

    def run(self, texts: Sequence[Text]) -> list[Result]:
        tokenized = self._model.tokenize(texts)
        values = self._model.compute(tokenized)

        results = []
        for tokens, lost, value in zip(tokenized.tokens, tokenized.lost, values, strict=True):
            numbers = {"embedding": value} if value.ndim else {"score": float(value)}
            results.append({"tokens": tokens} | ({"truncated": lost} if lost else {}) | numbers)
        return results


class Generating:
    """Streams that are open at one time share a running batch."""

    lines_at_once = 32

    def __init__(self, generator: Generator) -> None:
        self._generator = generator

    def read(self, fields: Fields) -> tuple[Any, Fields]:
        options = {key: fields[key] for key in OPTION_NAMES if key in fields}
        if (messages := fields.get("messages")) is not None:
            if not isinstance(messages, list) or not all(isinstance(m, dict) for m in messages):
                raise Error('its "messages" are no list of objects')
            return messages, options
        if "text" in fields and "prompt" not in fields:
            return _text_in(fields, "text"), options
        return _text_in(fields, "prompt", ', and no "messages"'), options

    def run(self, prompts: Sequence[tuple[Any, Fields]]) -> list[Result]:
        with ExitStack() as stack:
            streams = []
            for prompt, options in prompts:
                streams.append(self._generator.stream(prompt, **options))
                stack.callback(streams[-1].close)
            return [
                {
                    "text": "".join(map(str, stream)),
                    "tokens": len(stream.tokens),
                    "finish_reason": stream.finish_reason,
                }
                for stream in streams
            ]
