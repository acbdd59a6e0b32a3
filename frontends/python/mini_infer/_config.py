"""From a session's arguments to the engine's config."""

import functools
import json
import os
import warnings
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from mini_infer import _core
from mini_infer._hub import fetch

Target = str | os.PathLike[str]


@functools.cache
def wheel_pack_dirs() -> list[Path]:
    """The folders of the packages that the entry points `mini_infer.packs` name."""
    from importlib.metadata import entry_points  # Slow to import.

    folders: list[Path] = []
    for entry in sorted(entry_points(group="mini_infer.packs"), key=lambda entry: entry.name):
        try:
            folders += map(Path, import_module(entry.module).__path__)
        except Exception as error:
            # As with a pack that does not load, the models that do not need it must still run.
            warnings.warn(
                f"the entry point '{entry.name}' of mini_infer.packs is left out. It must name a "
                f"package that holds packs, but '{entry.value}' gives: {error!r}",
                RuntimeWarning,
                stacklevel=1,
            )
    return folders


class Yaml(str):
    """A setting's value as `--set` takes it."""


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return str(value)  # Such as a torch.device.


def as_yaml(value: object) -> str:
    if isinstance(value, Yaml):
        return value
    return json.dumps(value, default=_plain, ensure_ascii=False)


def make_config(target: Target | None, settings: Mapping[str, Any]) -> _core.RunConfig:
    """From a config, a model or a plan file, and the settings that override it.

    A model on the hub must come as a str, since a Path makes `hf:/` of `hf://`.
    """
    config = _core.RunConfig() if target is None else _core.RunConfig.load(os.fsencode(target))

    own_pack_dirs = config.pack_dirs
    config.pack_dirs = []
    for key, value in settings.items():
        if value is not None:
            config.set(key, os.fsencode(as_yaml(value)))

    config.pack_dirs += own_pack_dirs + wheel_pack_dirs()
    _core.complete_config(config, fetch)
    return config
