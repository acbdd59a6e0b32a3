"""What the tasks share: a config, and the model that it names."""

import functools
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar

from mini_infer import _core
from mini_infer._config import Target, make_config
from mini_infer._errors import Error, NoSuchFile
from mini_infer._loaded_model import LoadedModel
from mini_infer._options import RunOptions, SessionOptions
from mini_infer._values import Value

Feed = list[tuple[str, _core.Tensor]]


def task_of(target: Target, settings: Mapping[str, Any]) -> str | None:
    """Nothing is fetched for this."""
    if settings.get("task"):
        config = make_config(None, {"task": settings["task"]})
    else:
        config = _core.RunConfig.load(os.fsencode(target))
    task: str | None = _core.settings_of(config).get("task")
    return task


def _model_in(folder: Path) -> Path:
    for name in ("model.onnx", "onnx/model.onnx"):
        if (folder / name).is_file():
            return folder / name
    raise NoSuchFile(f"{folder}: has no model.onnx, so name the model's file")


class TaskModel:
    """The target is a config, a model or a model's folder. Keywords are the config's keys."""

    task: ClassVar[str | None] = None

    def __init__(self, target: Target, **settings: Any) -> None:
        if (named := task_of(target, settings)) not in (None, self.task):
            raise Error(f"{target}: its task is {named}, not {self.task}")

        settings["task"] = self.task
        self.config = make_config(target, settings)
        if self.config.model.is_dir():
            self.config = make_config(target, settings | {"model": _model_in(self.config.model)})

        self.settings = _core.settings_of(self.config)
        self.model = LoadedModel(self.config, None, SessionOptions(), None)
        self.output_names: Sequence[str] = ()
        self._prepare()

    def _prepare(self) -> None:
        """Reads what else the task needs, and chooses the outputs."""

    @functools.cached_property
    def batch_rules(self) -> _core.BatchRules:
        return _core.BatchRules.find(self.model.engine, self.config)

    def run_feeds(self, feeds: Sequence[Feed]) -> list[list[Value]]:
        """On all replicas at once."""
        options = RunOptions()

        def run(feed: Feed) -> list[Value]:
            return self.model.execute(self.output_names, list(feed), options)

        replicas = min(len(self.settings["devices"]), len(feeds))
        if replicas <= 1:
            return [run(feed) for feed in feeds]

        with ThreadPoolExecutor(replicas) as pool:
            try:
                return list(pool.map(run, feeds))
            finally:
                options.terminate = True
