"""What each task of text makes of the lines of a file."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event
from typing import Any

from mini_infer._errors import Error
from mini_infer.tasks._result_files import Result
from mini_infer.tasks._texts import Reranker, TextModel
from mini_infer.tasks._tokenizer import Text

Fields = dict[str, Any]

_GENERATION_OPTIONS = (
    "max_new_tokens",
    "min_new_tokens",
    "temperature",
    "top_k",
    "top_p",
    "repetition_penalty",
    "seed",
    "stop",
)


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
    """Streams that are read from several threads share one running batch."""

    lines_at_once = 32

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def read(self, fields: Fields) -> tuple[Any, Fields]:
        options = {key: fields[key] for key in _GENERATION_OPTIONS if key in fields}
        if isinstance(fields.get("messages"), list):
            return fields["messages"], options
        return _text_in(fields, "prompt" if "prompt" in fields else "text"), options

    def run(self, prompts: Sequence[tuple[Any, Fields]]) -> list[Result]:
        is_over = Event()

        def generate(prompt: Any, options: Fields) -> Result:
            pieces = []
            with closing(self._generator.stream(prompt, **options)) as stream:
                for piece in stream:
                    pieces.append(piece)
                    if is_over.is_set():
                        break
            return {
                "text": "".join(pieces),
                "tokens": len(stream.tokens),
                "finish_reason": stream.finish_reason,
            }

        with ThreadPoolExecutor(len(prompts)) as pool:
            try:
                return list(pool.map(generate, *zip(*prompts, strict=True)))
            finally:
                is_over.set()
