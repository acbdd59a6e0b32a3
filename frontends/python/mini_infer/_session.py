import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mini_infer import _core
from mini_infer._config import make_config
from mini_infer._errors import Error, StatusCode
from mini_infer._nvidia import load_wheel_libraries
from mini_infer._options import RunOptions, SessionOptions
from mini_infer._providers import CPU, Provider, choose_device, provider_of
from mini_infer._state import State
from mini_infer._values import NodeArg, describe, from_engine, snapshot, to_engine

Feed = Mapping[str, Any]
_Values = list[tuple[str, _core.Tensor | _core.Container]]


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

        source = (
            path_or_bytes if isinstance(path_or_bytes, bytes) else Path(os.fsdecode(path_or_bytes))
        )
        path = source if isinstance(source, Path) else None
        settings = (sess_options.settings() if sess_options else {}) | settings

        config = make_config(path, settings)
        if providers and not (settings.get("device") or settings.get("devices")):
            config.set(
                "device", choose_device(providers, provider_options, config.pack_dirs).encode()
            )
        if config.uses_cuda:
            load_wheel_libraries()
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
        *,
        state: State | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or else all, as NumPy arrays that belong to the caller.

        An input is a NumPy array, a list, or a tensor with DLPack such as PyTorch's. With a state,
        the feed and the results leave the state's tensors out.
        """
        return self._run(output_names, self._convert(input_feed), run_options, state, as_numpy=True)

    def run_dlpack(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
        *,
        state: State | None = None,
    ) -> list[Any]:
        """As `run`, but the outputs stay on the device, as Tensors for `torch.from_dlpack`."""
        return self._run(
            output_names, self._convert(input_feed), run_options, state, as_numpy=False
        )

    def create_state(self) -> State:
        """One for each stream, conversation or camera. The config's `state` says what it holds."""
        infos = {info.name: info for info in (*self._session.outputs, *self._session.inputs)}
        return State(self._session.create_state(), infos)

    def map(
        self, feeds: Iterable[Feed], output_names: Sequence[str] | None = None
    ) -> Iterator[list[Any]]:
        """Runs each feed, on all replicas at once, and yields the results in the feeds' order.

        A feed and its arrays may be reused as soon as the next one is asked for.
        """
        if len(self._session.devices) == 1:
            return (self.run(output_names, feed) for feed in feeds)
        return self._map_over_replicas(feeds, output_names)

    def _map_over_replicas(
        self, feeds: Iterable[Feed], names: Sequence[str] | None
    ) -> Iterator[list[Any]]:
        from concurrent.futures import Future, ThreadPoolExecutor  # Slow to import.

        replicas = len(self._session.devices)
        options = RunOptions()
        pending: deque[Future[list[Any]]] = deque()
        pool = ThreadPoolExecutor(replicas)

        def submit(feed: Feed) -> Future[list[Any]]:
            try:
                values = [
                    (name, snapshot(value, self._inputs[name]))
                    for name, value in self._convert(feed)
                ]
            except Error as error:
                # It is raised in its turn, so that the results before it are not lost.
                failed: Future[list[Any]] = Future()
                failed.set_exception(error)
                return failed
            return pool.submit(self._run, names, values, options, None, as_numpy=True)

        try:
            for feed in feeds:
                pending.append(submit(feed))
                if len(pending) > 2 * replicas:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            # After Ctrl-C, a failure or a break, nobody wants what is still running.
            options.terminate = True
            pool.shutdown(cancel_futures=True)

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

    def _convert(self, feed: Feed) -> _Values:
        if self._optionals:
            feed = {**dict.fromkeys(self._optionals), **feed}

        values = []
        for name, value in feed.items():
            if name not in self._inputs:
                raise _unknown("input", name, self._inputs)
            values.append((name, to_engine(value, self._inputs[name])))
        return values

    def _run(
        self,
        names: Sequence[str] | None,
        values: _Values,
        options: RunOptions | None,
        state: State | None,
        as_numpy: bool,
    ) -> list[Any]:
        if isinstance(names, str):
            raise Error(f"output_names must be a list, such as ['{names}']")
        for name in names or ():
            if name not in self._output_names:
                raise _unknown("output", name, self._output_names)
        if state is not None and not isinstance(state, State):
            raise Error(f"state must come from create_state, not be a {type(state).__name__}")
        if options is not None and options.terminate:
            raise Error("the run was cancelled: RunOptions.terminate is set", StatusCode.CANCELLED)

        results = self._session.run(
            names or (), values, not as_numpy, options, None if state is None else state._state
        )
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
