"""From a file, a folder or a pattern to its lines, each of which is one input."""

import glob
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mini_infer._errors import Error, NoSuchFile
from mini_infer.tasks._progress import warn

_JSON_SUFFIXES = (".jsonl", ".ndjson")
_SUFFIXES = (".txt", *_JSON_SUFFIXES)

# Read by the line, each of these would give results that look right.
_OTHER_FORMATS = (".csv", ".tsv", ".json", ".npy", ".npz")


@dataclass(frozen=True)
class Line:
    file: Path | None  # None for a text from the command line.
    number: int
    content: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.number}" if self.file else f"text {self.number}"

    def fields(self) -> dict[str, Any]:
        """A plain line, or a JSON string, is the field `text`."""
        if "\0" in self.content or self.content != self.content.encode(errors="replace").decode():
            raise Error("is not UTF-8: save the file as UTF-8")
        if not self.file or self.file.suffix.lower() not in _JSON_SUFFIXES:
            return {"text": self.content}

        try:
            value = json.loads(self.content)
        except (ValueError, RecursionError) as error:
            raise Error(f"is not JSON by itself, as each line must be: {error}") from None
        return value if isinstance(value, dict) else {"text": value}


def _files_under(folder: Path) -> list[Path]:
    """As with images, hidden names are left out and links are followed."""
    files: list[Path] = []
    others: list[Path] = []
    seen = {*folder.resolve().parents}
    waiting = [folder]
    while waiting:
        if (folder := waiting.pop()).resolve() in seen:
            continue
        seen.add(folder.resolve())

        for path in sorted(folder.iterdir()):
            if path.name.startswith("."):
                continue
            if path.is_dir():
                waiting.insert(0 if path.is_symlink() else len(waiting), path)
            else:
                (files if path.suffix.lower() in _SUFFIXES else others).append(path)

    if others:
        warn(f"left out what is no .txt or .jsonl file: {others[0]} ({len(others)} in all)")
    return files


def find_files(source: Path) -> list[Path]:
    matches = [source] if source.exists() else glob.glob(str(source), recursive=True)  # noqa: PTH207
    if not matches:
        raise NoSuchFile(f"{source}: no such file or folder, and no file matches it as a pattern")

    files: set[Path] = set()
    for path in map(Path, matches):
        if not path.is_dir() and path.suffix.lower() in _OTHER_FORMATS:
            raise Error(f"{path}: texts come as plain lines, or as JSON lines in a .jsonl file")
        files.update(_files_under(path) if path.is_dir() else [path])
    if not files:
        raise Error(f"{source}: holds no file that ends in one of {', '.join(_SUFFIXES)}")
    return sorted(files)


def read_lines(files: Iterable[Path]) -> Iterator[Line]:
    """Blank ones are left out. Bytes that are not UTF-8 spoil only their own line."""
    for file in files:
        with file.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
            for number, content in enumerate(lines, start=1):
                if content.strip():
                    yield Line(file, number, content.removesuffix("\n"))
