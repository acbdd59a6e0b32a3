"""One version of one model, from loading until its last request is answered."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mini_infer import _core
from mini_infer._config import Target, make_config
from mini_infer._errors import Error
from mini_infer.server._options import Limits
from mini_infer.server._run_queue import RunQueue
from mini_infer.server._try_out import try_out
from mini_infer.tasks._images import ImageModel
from mini_infer.tasks._loading import load
from mini_infer.tasks._model import TaskModel, task_of
from mini_infer.tasks._sources import Versions, description_versions, pack_versions, version_of

_MOST_DECODED_PICTURES = 32
_NAME = re.compile(r"[^\x00-\x1f\x7f-\x9f/\ud800-\udfff]{1,200}")


class Sources:
    """The files that a model was loaded from, or failed to load from, as they were then."""

    def __init__(self) -> None:
        self.files: Versions = {}
        self.packs: Versions = {}
        self.pack_folders: list[Path] = []

        # A model that fails may lack a file that nothing names, such as its external data.
        self.model_folder: Versions = {}

    def as_loaded(self) -> Versions:
        return self.files | self.packs

    def as_they_are(self) -> Versions:
        return {path: version_of(path) for path in self.files} | pack_versions(self.pack_folders)

    def add(self, settings: Mapping[str, Any]) -> None:
        """Also the files that are not there yet."""
        for value in settings.values():
            if isinstance(value, Path) and not value.is_dir():
                self.files.setdefault(value, version_of(value))
            elif isinstance(value, dict):
                self.add(value)


def _without_folders(value: Any) -> Any:
    """A client has no business with the server's paths."""
    if isinstance(value, dict):
        return {key: _without_folders(item) for key, item in value.items()}
    return value.name.encode(errors="replace").decode() if isinstance(value, Path) else value


def is_language_model(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("config.json", "genai_config.json"))


def default_name(target: Target) -> str:
    path = Path(target).absolute()
    return path.name if path.is_dir() else path.stem


class ServedModel:
    def __init__(
        self,
        target: Target,
        settings: Mapping[str, Any],
        limits: Limits,
        sources: Sources,
        before_packs: Callable[[], None] = lambda: None,
    ) -> None:
        """Fills the sources in, even if it fails. The callback comes before any pack is loaded."""
        sources.add({"target": Path(target)})
        with _core.ReadLog() as log:
            try:
                self._read_config(target, settings, sources)
                before_packs()
                settings = {**settings, "task": self.task_name}
                self.task: Any = (load if self.task_name else TaskModel)(target, **settings)
            finally:
                sources.files = log.versions() | sources.files

        if isinstance(self.task, ImageModel):
            self.task.limit_pixels(limits.pixels)
        self.failure_at_trial = try_out(self.task)
        self.queue = RunQueue(self.task) if isinstance(self.task, TaskModel) else None
        self.loaded_at = int(time.time())
        self.requests = 0  # Accepted, and not yet answered.

        # The others wait as files, which are far smaller.
        self.decoded_pictures = asyncio.Semaphore(_MOST_DECODED_PICTURES)

    def _read_config(self, target: Target, settings: Mapping[str, Any], sources: Sources) -> None:
        self.task_name = task_of(target, settings)
        if self.task_name is None and is_language_model(Path(target)):
            self.task_name = "generate"

        config = make_config(target, settings)
        described = _core.settings_of(config)
        described.pop("texts", None)
        described.pop("results", None)
        self.settings = _without_folders(described)

        sources.add(described)
        folder = config.model if config.model.is_dir() else config.model.parent
        sources.model_folder = {folder: version_of(folder)}
        sources.pack_folders = _core.pack_folders(config)
        sources.packs = pack_versions(sources.pack_folders)
        if self.task_name == "generate":
            sources.files |= description_versions(config)

        self.name: str = described.get("name") or default_name(target)
        if not _NAME.fullmatch(self.name):
            raise Error(f"{target}: {self.name!r} cannot be part of a URL: set another `name`")

    def unload(self) -> None:
        self.queue = self.task = None
