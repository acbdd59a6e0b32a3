"""The models that are served, kept in step with their files."""

import asyncio
import ctypes
import gc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from mini_infer._config import Target
from mini_infer._errors import Error, printable
from mini_infer.server._options import Limits
from mini_infer.server._rehearsal import rehearse
from mini_infer.server._responses import log
from mini_infer.server._served import ServedModel, Sources, default_name, is_language_model
from mini_infer.tasks._sources import Versions

_POLL_SECONDS = 0.5


@dataclass
class Entry:
    """One config, and what has come of it."""

    target: Target
    served: ServedModel | None = None
    problem: str = ""  # Why the files as they are now do not load.
    sources: Sources = field(default_factory=Sources)
    packs_in_use: Versions = field(default_factory=dict)
    last_seen: Versions | None = None
    loads: int = 0
    failed_loads: int = 0

    @property
    def name(self) -> str:
        return self.served.name if self.served else default_name(self.target)

    def ask_for_a_load(self) -> None:
        self.sources.files[Path(self.target)] = ()

    def has_settled_change(self) -> bool:
        """A file that is still being written looks different each time."""
        before, self.last_seen = self.last_seen, self.sources.as_they_are()
        return self.last_seen == before and self.last_seen != self.sources.as_loaded()


def _configs_in(target: Target) -> list[Target]:
    """A folder holds configs, or else is a language model's."""
    folder = Path(target)
    if not folder.is_dir():
        return [target]

    configs: list[Target] = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")
    ]
    return configs or ([target] if is_language_model(folder) else [])


def _return_free_memory() -> None:
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc keeps so much.
        trim(0)


class Repository:
    def __init__(
        self, targets: Sequence[Target], settings: Mapping[str, Any], limits: Limits
    ) -> None:
        """Loads them all. One that is broken is fatal, unless it was only found in a folder."""
        self._targets, self._settings, self._limits = list(targets), settings, limits
        self._retired: list[ServedModel] = []
        self._missing: set[Target] = set()
        self._is_serving = False
        self.entries = {target: Entry(target) for target in self._find()}
        self.models: dict[str, ServedModel] = {}

        for entry in self.entries.values():
            self._adopt(entry, *self._load(entry))
            if entry.problem and entry.target in self._targets:
                raise Error(entry.problem)
        if not self.models:
            raise Error(f"{', '.join(map(str, targets))}: has no config that loads")
        _return_free_memory()

    def _find(self) -> list[Target]:
        return [config for target in self._targets for config in _configs_in(target)]

    def _rehearse(self, entry: Entry, sources: Sources) -> None:
        new = {
            path
            for path, version in sources.packs.items()
            if entry.packs_in_use.get(path) != version
        }
        if self._is_serving and new:
            rehearse(entry.target, self._settings, self._limits, new if entry.served else set())

    def _load(self, entry: Entry) -> tuple[ServedModel | str, Sources]:
        """The new version, or why there is none."""
        sources = Sources()
        before_packs = partial(self._rehearse, entry, sources)
        try:
            served = ServedModel(entry.target, self._settings, self._limits, sources, before_packs)
            if served.failure_at_trial and entry.served and not entry.served.failure_at_trial:
                raise Error(f"it loads, but does not answer: {served.failure_at_trial}")
            return served, sources
        except Exception as error:  # Whatever it is, the old version goes on.
            sources.files |= sources.model_folder
            return str(error) or repr(error), sources

    def _adopt(self, entry: Entry, loaded: ServedModel | str, sources: Sources) -> None:
        entry.sources = sources
        if isinstance(loaded, ServedModel) and not self._claim(loaded.name, entry):
            loaded = f"{entry.target}: another config has the name '{loaded.name}' already"

        if isinstance(loaded, str):
            entry.problem = loaded
            entry.failed_loads += 1
            outcome = "the earlier version stays" if entry.served else "is not served"
            log.warning("%s", printable(f"{entry.name}: {outcome}: {loaded}"))
            return

        self._retire(entry)
        entry.served = self.models[loaded.name] = loaded
        entry.packs_in_use = sources.packs
        entry.problem = ""
        entry.loads += 1
        log.info("%s: loaded", loaded.name)

    def _claim(self, name: str, entry: Entry) -> bool:
        """A config that was renamed takes over from its former self."""
        for other in self.entries.values():
            if other is not entry and other.served and other.name == name:
                if other.target not in self._missing:
                    return False
                self._retire(other)
        return True

    def _retire(self, entry: Entry) -> None:
        if entry.served:
            self._retired.append(self.models.pop(entry.served.name))
            entry.served = None

    async def watch(self) -> None:
        self._is_serving = True
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                # An editor may remove a file for a moment as it saves it, so look twice.
                missing_before = self._missing
                await self._look_into_folders()
                for entry in await asyncio.to_thread(self._changed_entries):
                    self._adopt(entry, *await asyncio.to_thread(self._load, entry))
                    await asyncio.to_thread(_return_free_memory)
                for target in self._missing & missing_before:
                    self._remove(target)
            except OSError as error:
                log.warning("cannot look for changes: %s", printable(str(error)))
            await self._unload([served for served in self._retired if served.requests == 0])

    async def _look_into_folders(self) -> None:
        found = await asyncio.to_thread(self._find)
        self._missing = self.entries.keys() - found
        for target in found:
            if target not in self.entries:
                self.entries[target] = Entry(target)
                self.entries[target].ask_for_a_load()

    def _remove(self, target: Target) -> None:
        log.info("%s: unloaded", printable(str(target)))
        self._retire(self.entries.pop(target))

        # One of them may have wanted its name.
        for entry in self.entries.values():
            if entry.problem:
                entry.ask_for_a_load()

    def _changed_entries(self) -> list[Entry]:
        entries = [entry for entry in self.entries.values() if entry.target not in self._missing]
        return [entry for entry in entries if entry.has_settled_change()]

    async def _unload(self, models: list[ServedModel]) -> None:
        for served in models:
            self._retired.remove(served)
            if served.queue:
                served.queue.leave_loop()
            await asyncio.to_thread(served.unload)
        if models:
            await asyncio.to_thread(_return_free_memory)

    async def close(self) -> None:
        for entry in self.entries.values():
            self._retire(entry)
        await self._unload(list(self._retired))
