import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mini_infer import _core
from mini_infer._config import make_config
from mini_infer._errors import Error, StatusCode
from mini_infer._options import RunOptions, SessionOptions
from mini_infer._providers import CPU, Provider, choose_device, provider_of
from mini_infer._values import NodeArg, describe, from_engine, to_engine

Feed = Mapping[str, Any]


def _unknown(kind: str, name: str, known: Iterable[str]) -> Error:
    return Error(f"the model has no {kind} '{name}'. Its {kind}s are: {', '.join(known)}")


class InferenceSession:
    """A model that is ready to run, from any number of threads at once.

    The model is the path of an ONNX model, a plan file or a config, or else an ONNX model's bytes.
    Keywords are the config's keys, such as `device`, `precision` and `threads`. They override the
    options and the providers, which override the file.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise Error(f"expected a path or a model's bytes, not {type(path_or_bytes).__name__}")

        source = path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes)
        path = source if isinstance(source, Path) else None
        settings = (sess_options.settings() if sess_options else {}) | settings

        config = make_config(path, settings)
        if providers and not (settings.get("device") or settings.get("devices")):
            config.set("device", choose_device(providers, provider_options, config.pack_dirs))
        self._session = _core.Session(config, source if isinstance(source, bytes) else None)

        self._inputs = {info.name: info for info in self._session.inputs}
        self._optionals = [name for name, info in self._inputs.items() if info.is_optional]
        self._output_names = [info.name for info in self._session.outputs]
        self._recipe = _recipe(source, providers, provider_options, settings)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or else all, as NumPy arrays that belong to the caller.

        An input is a NumPy array, a list, or a tensor with DLPack such as PyTorch's.
        """
        return self._run(output_names, input_feed, run_options, as_numpy=True)

    def run_dlpack(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """As `run`, but the outputs stay on the device, as Tensors for `torch.from_dlpack`."""
        return self._run(output_names, input_feed, run_options, as_numpy=False)

    def map(
        self, feeds: Iterable[Feed], output_names: Sequence[str] | None = None
    ) -> Iterator[list[Any]]:
        """Runs each feed, on all replicas at once, and yields the results in the feeds' order."""
        from concurrent.futures import Future, ThreadPoolExecutor  # Slow to import.

        replicas = len(self._session.devices)
        pending: deque[Future[list[Any]]] = deque()
        with ThreadPoolExecutor(replicas) as pool:
            for feed in feeds:
                pending.append(pool.submit(self.run, output_names, feed))
                if len(pending) > 2 * replicas:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def get_inputs(self) -> list[NodeArg]:
        return [describe(info) for info in self._inputs.values() if not info.has_default]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [describe(info) for info in self._inputs.values() if info.has_default]

    def get_outputs(self) -> list[NodeArg]:
        return [describe(info) for info in self._session.outputs]

    def get_modelmeta(self) -> _core.ModelMetadata:
        return self._session.metadata

    def get_providers(self) -> list[str]:
        """The CPU comes last, since it runs whatever a device cannot."""
        names = [provider_of(device) for device in self._session.devices]
        return list(dict.fromkeys([*names, CPU]))

    def get_devices(self) -> list[str]:
        """The device of each replica."""
        return self._session.devices

    def release_memory(self) -> None:
        """Frees all but the weights and what running calls use. The next run starts afresh."""
        self._session.release_memory()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, self._recipe

    def _run(
        self, names: Sequence[str] | None, feed: Feed, options: RunOptions | None, as_numpy: bool
    ) -> list[Any]:
        if isinstance(names, str):
            raise Error(f"output_names must be a list, such as ['{names}']")
        for name in names or ():
            if name not in self._output_names:
                raise _unknown("output", name, self._output_names)

        if self._optionals:
            feed = {**dict.fromkeys(self._optionals), **feed}
        values = []
        for name, value in feed.items():
            if name not in self._inputs:
                raise _unknown("input", name, self._inputs)
            values.append((name, to_engine(value, self._inputs[name])))

        if options is not None and options.terminate:
            raise Error("the run was cancelled: RunOptions.terminate is set", StatusCode.CANCELLED)
        results = self._session.run(names or self._output_names, values, not as_numpy, options)
        return [from_engine(result, as_numpy) for result in results]


def _recipe(
    source: Path | bytes,
    providers: Sequence[Provider] | None,
    provider_options: Sequence[Mapping[str, Any]] | None,
    settings: dict[str, Any],
) -> tuple[Any, ...]:
    """The arguments that make the session again, in a process with another working folder."""
    settings = dict(settings)
    if folders := settings.get("pack_dirs"):
        listed = [folders] if isinstance(folders, str | os.PathLike) else folders
        settings["pack_dirs"] = [Path(folder).expanduser().absolute() for folder in listed]
    if folder := settings.get("cache_dir"):
        settings["cache_dir"] = Path(folder).expanduser().absolute()

    source = source.absolute() if isinstance(source, Path) else source
    return source, providers, provider_options, settings


def _rebuild(
    source: Path | bytes,
    providers: Sequence[Provider] | None,
    provider_options: Sequence[Mapping[str, Any]] | None,
    settings: dict[str, Any],
) -> InferenceSession:
    return InferenceSession(source, None, providers, provider_options, **settings)
