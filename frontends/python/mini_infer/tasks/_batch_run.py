"""A task over a file or a folder, with progress, and resuming after an interruption."""

import itertools
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mini_infer import _core
from mini_infer._config import Target, as_yaml, make_config
from mini_infer._errors import Error, StatusCode
from mini_infer.tasks._line_tasks import Generating, Scoring
from mini_infer.tasks._loading import load
from mini_infer.tasks._model import task_of
from mini_infer.tasks._progress import Progress, warn
from mini_infer.tasks._result_files import ArrayFile, Journal, Result, Results
from mini_infer.tasks._sources import description_versions, pack_versions
from mini_infer.tasks._text_files import Line, find_files, read_lines

_Show = Callable[[Sequence[Line], Sequence[Result]], None]

# These do not decide the answers, so they may change between a run and its resumption.
_NEUTRAL_SETTINGS = ("batch", "name", "results", "threads")


class TextRun:
    def __init__(self, target: Target, settings: dict[str, Any], query: str | None) -> None:
        config = make_config(target, settings)
        self.settings = _core.settings_of(config)
        self._query = query
        self._skips_bad_lines = config.skips_bad_images
        if query is not None and self.settings["task"] != "rerank":
            raise Error("a query is only for the task rerank")

        self._sources = pack_versions(_core.pack_folders(config))
        self._config_file = Path(target)
        self._task: Scoring | Generating
        with _core.ReadLog() as log:
            if self.settings["task"] == "generate":
                self._sources |= description_versions(config)
                self._task = Generating(load(target, **settings))
            else:
                self._task = Scoring(load(target, **settings), query)
            self._sources |= log.versions()

        # Of the config, only the settings count.
        if self._config_file != config.model:
            self._sources.pop(self._config_file, None)

    def run(self, texts: Sequence[str], show: _Show | None = None) -> list[Result]:
        """Over the texts, or else the config's. Without a file, results are shown or returned."""
        files: list[Path] = []
        total: int | None = len(texts)
        lines: Iterator[Line] = (Line(None, number, text) for number, text in enumerate(texts, 1))
        if not texts:
            if "texts" not in self.settings:
                raise Error("there are no texts: pass --input FILE or --text TEXT, or set `texts`")
            files = find_files(self.settings["texts"])
            total = sum(1 for _ in read_lines(files)) if all(map(Path.is_file, files)) else None
            lines = read_lines(files)

        with ExitStack() as stack:
            results = self._open_results(files, stack)
            is_shown = show and "results" not in self.settings
            self._run_lines(lines, total, results, show if show and is_shown else results.add)
            results.finish()
        return results.kept

    def _open_results(self, files: list[Path], stack: ExitStack) -> Results:
        if (path := self.settings.get("results")) is None:
            return Results()

        is_array = path.suffix.lower() == ".npy"
        for written in [path, ArrayFile.list_path(path)] if is_array else [path]:
            for source in [*files, *self._sources, self._config_file]:
                if written.exists() and source.exists() and written.samefile(source):
                    raise Error(f"{written}: writing it would replace {source}, which is an input")

        stack.enter_context(_core.DraftFile(path, ".lock"))
        if is_array:
            return ArrayFile(path, stack)
        deciding = {k: v for k, v in self.settings.items() if k not in _NEUTRAL_SETTINGS}
        sources = (_core.version, sorted(self._sources.items()))
        return Journal(path, (deciding, self._query), sources, stack)

    def _run_lines(
        self, lines: Iterator[Line], total: int | None, file: Results, add: _Show
    ) -> None:
        results, lines = file.resume(lines)
        if results:
            warn(f"resuming after {len(results)} of {total or 'the'} texts")

        progress = Progress(len(results), total)
        done = skipped = truncated = 0
        while True:
            done += len(results)
            skipped += sum("error" in result for result in results)
            truncated += sum("truncated" in result for result in results)
            if not (window := list(itertools.islice(lines, self._task.lines_at_once))):
                break

            results = self._results_of(window, may_skip=self._skips_bad_lines and total != 1)
            progress.erase()
            add(window, results)
            progress.draw(done + len(results))
        progress.erase()

        if skipped == done:
            raise Error(
                f"none of the {done} texts could be read and run" if done else "there are no texts"
            )
        if truncated:
            warn(f"{truncated} of {done} texts were longer than max_tokens, and were truncated")
        if skipped:
            warn(f"{skipped} of {done} texts were skipped")

    def _results_of(self, lines: Sequence[Line], may_skip: bool) -> list[Result]:
        results: list[Result] = [
            {"file": str(line.file), "line": line.number} if line.file else {} for line in lines
        ]

        def skip(index: int, error: Error) -> None:
            message = f"{lines[index].place}: {error}"
            if not may_skip or error.code in (StatusCode.BACKEND, StatusCode.CANCELLED):
                raise Error(message, error.code) from None
            warn(f"skipped {message}")
            results[index]["error"] = message

        inputs: dict[int, Any] = {}
        for index, line in enumerate(lines):
            try:
                fields = line.fields()
                results[index] |= {"id": fields["id"]} if "id" in fields else {}
                inputs[index] = self._task.read(fields)
            except Error as error:
                skip(index, error)

        # If the model fails, each half tries again, until the text to blame is alone.
        def run(indices: list[int]) -> None:
            try:
                outcomes = self._task.run([inputs[index] for index in indices])
            except Error as error:
                if len(indices) == 1:
                    return skip(indices[0], error)
                run(indices[: len(indices) // 2])
                return run(indices[len(indices) // 2 :])
            for index, outcome in zip(indices, outcomes, strict=True):
                results[index] |= outcome

        if inputs:
            run(list(inputs))
        return results


def run(
    config: Target,
    source: Target | None = None,
    *,
    results: Target,
    query: str | None = None,
    **settings: Any,
) -> None:
    """As `mini-infer run`: from a file, a folder or a pattern to a file of results.

    The source is by default the config's. Other keywords are the config's keys.
    """
    settings["results"] = os.fspath(results)
    if task_of(config, settings) in ("embed", "rerank", "generate"):
        TextRun(config, settings | {"texts": source}, query).run([])
        return

    # Folders of pictures are the native command's work.
    command = [sys.executable, "-m", "mini_infer", "run", os.fspath(config)]
    command += ["--input", os.fspath(source)] if source else []
    for key, value in settings.items():
        if value is not None:
            command += ["--set", f"{key}={as_yaml(value)}"]
    if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode != 0:
        raise Error(
            f"{config}: the run failed, and has said why on standard error", StatusCode.RUNTIME
        )
