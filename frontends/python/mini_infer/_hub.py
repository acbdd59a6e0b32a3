"""Files on the Hugging Face hub, which its own client fetches and keeps in its cache."""

import glob
import os
import re
import sys
from pathlib import Path, PurePosixPath

from mini_infer._errors import Error, NoSuchFile
from mini_infer._extras import naming_missing_extras

_NAME = re.compile(r"hf://(?P<repo>[^/@]+/[^/@]+)(@(?P<revision>[^/]+))?(/(?P<path>.*))?")

# What says how to use a model: its tokenizer, its pooling, its chat template.
_DESCRIPTIONS = ["*.json", "*.jinja"]


def _patterns(path: PurePosixPath) -> list[str]:
    """A repository often has a model in many precisions, so only the one that is meant comes."""
    if path.suffix not in ("", ".onnx"):
        return [glob.escape(str(path))]

    models = [path] if path.suffix else [path / "model.onnx", path / "onnx/model.onnx"]
    return [f"{glob.escape(str(model))}*" for model in models] + _DESCRIPTIONS  # With its data.


def fetch(name: str) -> Path:
    """The local path of `hf://owner/repo/file`. A branch, tag or commit may follow `repo@`."""
    found = _NAME.fullmatch(name)
    path = PurePosixPath((found and found["path"]) or "")
    if not found or path.is_absolute() or ".." in path.parts:
        raise Error(f"{name}: expected hf://owner/repo/file, or hf://owner/repo@revision/file")

    with naming_missing_extras():
        from huggingface_hub import snapshot_download

    try:
        folder = snapshot_download(
            found["repo"], revision=found["revision"], allow_patterns=_patterns(path)
        )
    except Exception as error:  # Their classes are those of whatever HTTP client it uses.
        raise NoSuchFile(f"{name}: cannot be fetched: {error}") from error

    if not (local := Path(folder, path)).exists():
        raise NoSuchFile(f"{name}: the repository has no {path}")
    return local


def main(arguments: list[str]) -> int:
    """For the native command, which reads the path."""
    (name,) = arguments
    sys.stdout.buffer.write(os.fsencode(fetch(name)) + b"\n")
    return 0
