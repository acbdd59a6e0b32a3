"""The files that a task's answers come from, so that a change to one can be noticed."""

from pathlib import Path

from mini_infer import _core

# `mv` and `cp -p` keep a file's modification time, but no program can keep its change time.
Version = tuple[int, ...]
Versions = dict[Path, Version]


def version_of(path: Path) -> Version:
    """As a ReadLog gives it. Empty for a file that is not there."""
    try:
        facts = path.stat()
    except OSError:
        return ()
    return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns


def pack_versions(folders: list[Path]) -> Versions:
    packs = (
        path for folder in folders for kind in ("*.so", "*.pack.py") for path in folder.glob(kind)
    )
    return {path: version_of(path) for path in packs}


def description_versions(config: _core.RunConfig) -> Versions:
    """A Generator reads its tokenizer and its settings past the library's ReadLog."""
    folder = config.model if config.model.is_dir() else config.model.parent
    folders = [folder, folder.parent] if folder.name == "onnx" else [folder]
    files = [path for each in folders for kind in ("*.json", "*.jinja") for path in each.glob(kind)]
    return {path: version_of(path) for path in files}
