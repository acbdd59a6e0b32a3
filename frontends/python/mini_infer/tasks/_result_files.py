"""A task's results on their way to a file. docs/results.md has the promises that these keep."""

import hashlib
import io
import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from mini_infer import _core
from mini_infer.tasks._text_files import Line

Result = dict[str, Any]


def to_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), default=np.ndarray.tolist)


def _as_lines(results: Sequence[Result]) -> bytes:
    return "".join(to_json(result) + "\n" for result in results).encode()


def _digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=8).hexdigest()


class Results:
    """Where results go. This one keeps them in memory."""

    def __init__(self) -> None:
        self.kept: list[Result] = []

    def resume(self, lines: Iterator[Line]) -> tuple[list[Result], Iterator[Line]]:
        """What an interrupted run has done already, without its vectors, and the other lines."""
        return [], lines

    def add(self, lines: Sequence[Line], results: Sequence[Result]) -> None:
        self.kept += results

    def finish(self) -> None:
        pass


class Journal(Results):
    """A .jsonl file. Its lines gather in a draft, which outlives an interruption.

    Each line has a stamp, in a second file. A later run keeps the line only if it would give it the
    same stamp.
    """

    def __init__(self, path: Path, settings: object, sources: object, stack: ExitStack) -> None:
        super().__init__()
        self._sources = _digest(sources)
        self._lines = stack.enter_context(_core.DraftFile(path, f".{_digest(settings)}.part"))
        self._stamps = stack.enter_context(_core.DraftFile(path, f".{_digest(settings)}.stamps"))

    def _stamp(self, line: Line) -> bytes:
        return _digest((self._sources, line)).encode() + b"\n"

    def resume(self, lines: Iterator[Line]) -> tuple[list[Result], Iterator[Line]]:
        done: list[Result] = []
        result_bytes = stamp_bytes = 0
        with (
            self._lines.draft_path.open("rb") as results,
            self._stamps.draft_path.open("rb") as stamps,
        ):
            for line in lines:
                text, stamp = results.readline(), stamps.readline()
                if stamp != self._stamp(line) or not text.endswith(b"}\n"):
                    lines = itertools.chain([line], lines)
                    break
                try:
                    result = json.loads(text)
                except ValueError:  # A power cut may leave a hole.
                    lines = itertools.chain([line], lines)
                    break
                done.append({key: True for key in ("error", "truncated") if key in result})
                result_bytes += len(text)
                stamp_bytes += len(stamp)

        self._stamps.truncate(stamp_bytes)
        self._lines.truncate(result_bytes)
        return done, lines

    def add(self, lines: Sequence[Line], results: Sequence[Result]) -> None:
        self._lines.write(_as_lines(results))
        self._stamps.write(b"".join(map(self._stamp, lines)))

    def finish(self) -> None:
        self._lines.commit()
        self._stamps.truncate(0)  # An empty draft is not kept.


class ArrayFile(Results):
    """A .npy file of vectors, and beside it the list that says which line each row is for."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        super().__init__()
        self._array = stack.enter_context(_core.DraftFile(path))
        self._list = stack.enter_context(_core.DraftFile(self.list_path(path)))
        self._vectors: list[Any] = []

    @staticmethod
    def list_path(path: Path) -> Path:
        return path.with_name(f"{path.name}.texts.jsonl")

    def add(self, lines: Sequence[Line], results: Sequence[Result]) -> None:
        listed = []
        for result in results:
            listed.append({"row": len(self._vectors)} | result)
            self._vectors.append(listed[-1].pop("embedding", None))
        self._list.write(_as_lines(listed))

    def finish(self) -> None:
        missing = np.full_like(next(v for v in self._vectors if v is not None), np.nan)
        content = io.BytesIO()
        np.save(content, np.stack([missing if v is None else v for v in self._vectors]))
        self._array.write(content.getvalue())
        self._array.commit()
        self._list.commit()
