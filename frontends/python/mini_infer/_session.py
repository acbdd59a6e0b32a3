import functools
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mini_infer import _core
from mini_infer._config import Target, make_config
from mini_infer._errors import Error, WrongType, not_ours, unsupported
from mini_infer._io_binding import IOBinding
from mini_infer._loaded_model import Feed, LoadedModel
from mini_infer._options import RunOptions, SessionOptions
from mini_infer._ort_value import OrtValue, wrap_result
from mini_infer._providers import CPU, Choice, Provider, choose_provider, provider_of
from mini_infer._state import State
from mini_infer._values import NodeArg, from_engine, snapshot

if TYPE_CHECKING:
    from concurrent.futures import Executor

ProviderOptions = Sequence[Mapping[str, Any]]


@functools.cache
def _background() -> "Executor":
    from concurrent.futures import ThreadPoolExecutor  # Slow to import.

    return ThreadPoolExecutor(thread_name_prefix="mini_infer")


# A child has none of the pool's threads.
os.register_at_fork(after_in_child=_background.cache_clear)


def _absolute(path: Target) -> Target:
    """A session may be loaded again from another working folder."""
    return path if os.fspath(path).startswith("hf://") else Path(path).absolute()


def _with_absolute_paths(settings: dict[str, Any]) -> dict[str, Any]:
    settings = dict(settings)
    if folders := settings.get("pack_dirs"):
        listed = [folders] if isinstance(folders, str | os.PathLike) else folders
        settings["pack_dirs"] = [Path(folder).expanduser().absolute() for folder in listed]
    if folder := settings.get("cache_dir"):
        settings["cache_dir"] = Path(folder).expanduser().absolute()
    return settings


class InferenceSession:
    """A model that is ready to run, from any number of threads at once.

    The model is the path of an ONNX model, a plan file or a config, a name such as
    `hf://owner/repo/model.onnx`, or else an ONNX model's bytes. Keywords are the config's keys,
    such as `device`, `precision` and `threads`. They override the options and the providers, which
    override the file.
    """

    # Libraries read some of ONNX Runtime's private attributes, and their subclasses are free to use
    # any other name. So each attribute here has either ONNX Runtime's name or a mangled one.

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: ProviderOptions | None = None,
        **settings: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            kind = type(path_or_bytes).__name__
            raise WrongType(f"expected a path or a model's bytes, not {kind}")
        if sess_options and not isinstance(sess_options, SessionOptions):
            raise not_ours("sess_options", SessionOptions, sess_options)

        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        options = sess_options or SessionOptions()
        self._sess_options = options._snapshot()

        providers = providers or options._providers
        self.__load(self._model_path, options, providers, provider_options, settings)

    def __load(
        self,
        path: Target | None,
        options: SessionOptions,
        providers: Sequence[Provider] | None,
        provider_options: ProviderOptions | None,
        settings: dict[str, Any],
    ) -> None:
        """A failure leaves the session as it was."""
        config = make_config(path, options._settings() | settings)
        choice = Choice()
        if providers and not (settings.get("device") or settings.get("devices")):
            choice = choose_provider(providers, provider_options, config.pack_dirs)
            config = make_config(path, options._settings() | choice.settings() | settings)

        model = self._sess = LoadedModel(config, self._model_bytes, options, choice.stream())
        self.__path = None if path is None else _absolute(path)
        self.__recipe = (providers, provider_options, _with_absolute_paths(settings))

        inputs = model.inputs.values()
        self._inputs_meta = [model.describe(info) for info in inputs if not info.has_default]
        self._overridable_initializers = [model.describe(i) for i in inputs if i.has_default]
        self._outputs_meta = [model.describe(info) for info in model.engine.outputs]

        # The CPU comes last, since it runs whatever a device cannot.
        self._provider_options: dict[str, dict[str, str]] = {}
        for device in model.engine.devices:
            if device != "cpu":
                number = {"device_id": device.partition(":")[2]}
                self._provider_options.setdefault(provider_of(device), choice.options | number)
        self._provider_options[CPU] = {}
        self._providers = list(self._provider_options)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
        *,
        state: State | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or else all, as NumPy arrays that belong to the caller.

        An input is a NumPy array, a list, an OrtValue, or a tensor with DLPack such as PyTorch's.
        With a state, the feed and the results leave the state's tensors out.
        """
        return self._sess.run(output_names, input_feed, run_options, state)

    def run_dlpack(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
        *,
        state: State | None = None,
    ) -> list[Any]:
        """As `run`, but the outputs stay on the device, as Tensors for `torch.from_dlpack`."""
        model = self._sess
        values = model.convert(input_feed)
        results = model.execute(output_names, values, run_options, state, on_device=True)
        return [from_engine(result, as_numpy=False) for result in results]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, but the outputs are OrtValues, in host memory."""
        model = self._sess
        results = model.execute(output_names, model.convert(input_dict_ort_values), run_options)
        return [wrap_result(result) for result in results]

    def io_binding(self) -> IOBinding:
        """A new, empty binding for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Runs on the binding's inputs, and returns when its outputs are ready."""
        if iobinding._session is not self:
            raise ValueError("the IOBinding belongs to another session")
        iobinding._run(run_options)

    def run_with_ortvaluevector(self, *arguments: object) -> None:
        """Not supported: use `run_with_iobinding`."""
        raise unsupported("run_with_ortvaluevector", "use run_with_iobinding")

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread runs, and then calls `callback(outputs, user_data, error)`.

        The error is "" after a success. The inputs must stay as they are until then.
        """
        model = self._sess
        values = dict(model.convert(input_feed))

        def run_and_report() -> None:
            try:
                outputs, error = model.run(output_names, values, run_options), ""
            except Exception as failure:
                outputs, error = [], str(failure)
            try:
                callback(outputs, user_data, error)
            except Exception:
                sys.excepthook(*sys.exc_info())  # Nobody waits for it, so it would be lost.

        _background().submit(run_and_report)

    def create_state(self) -> State:
        """One for each stream, conversation or camera. The config's `state` says what it holds."""
        model = self._sess
        return State(model.engine.create_state(), model.outputs | model.inputs)

    def map(
        self, feeds: Iterable[Feed], output_names: Sequence[str] | None = None
    ) -> Iterator[list[Any]]:
        """Runs each feed, on all replicas at once, and yields the results in the feeds' order.

        A feed and its arrays may be reused as soon as the next one is asked for.
        """
        if len(self._sess.engine.devices) == 1:
            return (self.run(output_names, feed) for feed in feeds)
        return self.__map_over_replicas(feeds, output_names)

    def __map_over_replicas(
        self, feeds: Iterable[Feed], names: Sequence[str] | None
    ) -> Iterator[list[Any]]:
        from concurrent.futures import Future, ThreadPoolExecutor  # Slow to import.

        model = self._sess
        replicas = len(model.engine.devices)
        options = RunOptions()
        pending: deque[Future[list[Any]]] = deque()
        pool = ThreadPoolExecutor(replicas)

        def submit(feed: Feed) -> Future[list[Any]]:
            try:
                values = [
                    (name, snapshot(value, model.inputs[name]))
                    for name, value in model.convert(feed)
                ]
            except Error as error:
                # It is raised in its turn, so that the results before it are not lost.
                failed: Future[list[Any]] = Future()
                failed.set_exception(error)
                return failed
            return pool.submit(model.run, names, dict(values), options)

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
        """The model's inputs, without those that have a default."""
        return list(self._inputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default, which a feed may replace for one run."""
        return list(self._overridable_initializers)

    def get_outputs(self) -> list[NodeArg]:
        """The model's outputs, in the order in which `run` returns them."""
        return list(self._outputs_meta)

    def get_modelmeta(self) -> _core.ModelMetadata:
        """What the model's file says about itself."""
        return self._sess.engine.metadata

    def get_session_options(self) -> SessionOptions:
        """A copy of the options as they were when the session was made."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The providers in use. The CPU's comes last, since it runs what the others cannot."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The options of each provider in use, by its name."""
        return self._provider_options

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: ProviderOptions | None = None,
    ) -> None:
        """Plans the model again, for the first of them that is available."""
        settings = {
            key: value
            for key, value in self.__recipe[-1].items()
            if key not in ("device", "devices") and value is not None
        }
        self.__load(self.__path, self._sess_options, providers or [CPU], provider_options, settings)

    def get_devices(self) -> list[str]:
        """The device of each replica."""
        return self._sess.engine.devices

    def end_profiling(self) -> str:
        """Writes the profile that `enable_profiling` asked for, and returns the file's name."""
        return self._sess.profile.end() if self._sess.profile else ""

    def get_profiling_start_time_ns(self) -> int:
        """When profiling began, as `time.time_ns` counts, or 0 without `enable_profiling`."""
        return self._sess.profile.start_time_ns if self._sess.profile else 0

    def release_memory(self) -> None:
        """Frees all but the weights and what running calls use. The next run starts afresh."""
        self._sess.engine.release_memory()

    def enable_fallback(self) -> None:
        """Has no effect: a run that fails on its device raises, and is not tried on the CPU."""

    def disable_fallback(self) -> None:
        """Has no effect: see `enable_fallback`."""

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """Has no effect: they steer only ONNX Runtime's insides."""

    def __getstate__(self) -> dict[str, Any]:
        if self._sess.cuda_stream is not None:
            raise Error("a session with a user_compute_stream cannot be pickled")
        return {name: value for name, value in vars(self).items() if name != "_sess"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__load(self.__path, self._sess_options, *self.__recipe)
