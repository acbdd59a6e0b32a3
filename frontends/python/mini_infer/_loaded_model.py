"""The inside of an InferenceSession: the engine's session, and what every way to run it shares."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from mini_infer import _core
from mini_infer._errors import Error, InvalidArgument, MissingInput, StatusCode, WrongType, not_ours
from mini_infer._loading import open_session
from mini_infer._memory import memory_of
from mini_infer._options import RunOptions, SessionOptions
from mini_infer._ort_value import OrtValue
from mini_infer._profile import Profile
from mini_infer._state import State
from mini_infer._values import NodeArg, Value, describe, from_engine, is_ready, to_engine

Feed = Mapping[str, Any]
Values = list[tuple[str, Value]]
_Call = Callable[[_core.RunExtras | None], list[Value]]


def _unknown(kind: str, name: str, known: Iterable[str]) -> Error:
    return Error(f"the model has no {kind} '{name}'. Its {kind}s are: {', '.join(known)}")


class LoadedModel:
    def __init__(
        self,
        config: _core.RunConfig,
        model_bytes: bytes | None,
        options: SessionOptions,
        cuda_stream: int | None,
    ) -> None:
        self.profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self.engine, self._declared_shapes = open_session(config, model_bytes, options)
        self.cuda_stream = cuda_stream

        self.inputs = {info.name: info for info in self.engine.inputs}
        self.outputs = {info.name: info for info in self.engine.outputs}
        self._tensor_inputs = {
            name
            for name, info in self.inputs.items()
            if not (info.key_dtype or info.is_optional or info.is_sequence)
        }
        self._required = {
            name for name, info in self.inputs.items() if not (info.has_default or info.is_optional)
        }

        if self.profile:
            self.profile.add_span("session_initialization", 0)
            weakref.finalize(self, self.profile.end)

    def describe(self, info: _core.TensorInfo) -> NodeArg:
        return describe(info, self._declared_shapes.get(info.name, ()))

    def convert_input(self, name: str, value: object) -> Value:
        if name not in self.inputs:
            raise _unknown("input", name, self.inputs)
        return to_engine(value._value if isinstance(value, OrtValue) else value, self.inputs[name])

    def convert(self, feed: Feed) -> Values:
        """None leaves out whatever may be left out."""
        if not hasattr(feed, "items"):
            raise WrongType(
                f"expected a dict with the inputs {', '.join(self.inputs)}, "
                f"not {type(feed).__name__}"
            )

        values: Values = []
        for name, value in feed.items():
            # The general way would be a tenth of a small model's time.
            if name in self._tensor_inputs and is_ready(value):
                values.append((name, _core.import_array(value)))
            elif value is not None or name in self._required:
                values.append((name, self.convert_input(name, value)))
        return values

    def check_outputs(self, names: Sequence[str] | None) -> None:
        if isinstance(names, str):
            raise Error(f"output_names must be a list, such as ['{names}']")
        for name in names or ():
            if name not in self.outputs:
                raise _unknown("output", name, self.outputs)

    def run(
        self,
        names: Sequence[str] | None,
        feed: Feed,
        options: RunOptions | None,
        state: State | None = None,
    ) -> list[Any]:
        """Some programs call ONNX Runtime's `_sess.run` themselves, with these first arguments."""
        results = self.execute(names, self.convert(feed), options, state)
        return [from_engine(result, as_numpy=True) for result in results]

    def execute(
        self,
        names: Sequence[str] | None,
        values: Values,
        options: RunOptions | None,
        state: State | None = None,
        on_device: bool = False,
        bound: Sequence[tuple[str, _core.Tensor]] = (),
    ) -> list[Value]:
        """The result of an output that is bound only borrows the caller's memory."""
        if names is not None:
            self.check_outputs(names)
        if state is not None and not isinstance(state, State):
            raise Error(f"state must come from create_state, not be a {type(state).__name__}")
        if options is not None and not isinstance(options, RunOptions):
            raise not_ours("run_options", RunOptions, options)
        if options is not None and options.terminate:
            raise Error("the run was cancelled: RunOptions.terminate is set", StatusCode.CANCELLED)

        extras = None
        if bound or self.cuda_stream is not None:
            extras = _core.RunExtras()
            extras.bound_outputs = list(bound)
            extras.cuda_stream = self.cuda_stream

        carried = None if state is None else state._state
        call = partial(self.engine.run, tuple(names or ()), values, on_device, options, carried)
        try:
            if self.profile is None or self.profile.has_ended:
                return call(extras)
            return self._run_profiled(self.profile, call, extras)
        except InvalidArgument as error:
            if state is None and not self._required <= dict(values).keys():
                raise MissingInput(str(error)) from None
            raise

    def _run_profiled(
        self, profile: Profile, call: _Call, extras: _core.RunExtras | None
    ) -> list[Value]:
        # A run whose steps are timed comes after no stream by itself.
        for device in self.engine.devices:
            if device.startswith("cuda"):
                memory_of(device).wait_for_device()

        timed = _core.RunExtras()
        timed.bound_outputs = extras.bound_outputs if extras else []
        timed.times_each_step = True

        start = profile.now()
        try:
            results = call(timed)
            profile.add_steps(timed, start)
        except InvalidArgument:
            # With a state, or inputs that the model must be planned again for, only the whole run
            # can be timed. Any other mistake is met again.
            results = call(extras)
        profile.add_span("model_run", start)
        return results
