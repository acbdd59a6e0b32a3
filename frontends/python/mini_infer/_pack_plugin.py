"""One node of an operator that is written in Python, at one set of shapes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mini_infer import _core
from mini_infer._errors import StatusCode
from mini_infer._pack_arrays import DlpackArrays, NumpyArrays

# A type's code and a shape, in which -1 is a size that the data decides.
Port = tuple[int, tuple[int, ...]]


@dataclass(frozen=True)
class ConfiguredPlugin:
    function: Callable[..., Any]
    fields: dict[str, Any]
    arrays: NumpyArrays | DlpackArrays
    inputs: Sequence[Port | None]
    outputs: Sequence[Port | None]  # One for each that the function returns.
    state: Port | None
    takes_out: bool

    def run(self, call: _core.CallAccess) -> None:
        wrap, gpu = self.arrays.wrap, self.arrays.gpu
        inputs = [
            port and wrap(call.tensor(index, gpu), True) for index, port in enumerate(self.inputs)
        ]

        keywords = self.fields
        if self.state:
            keywords = keywords | {"state": wrap(call.state(*self.state, gpu), False)}
        if self.takes_out:
            keywords = keywords | {"out": self._out(call)}

        result = self.function(*inputs, **keywords)
        if self.takes_out and (result is None or result is keywords["out"]):
            return

        if len(self.outputs) == 1:
            self._deliver(call, 0, result)
        elif isinstance(result, tuple | list) and len(result) == len(self.outputs):
            for index, each in enumerate(result):
                self._deliver(call, index, each)
        else:
            raise _fault(f"it must return a tuple of {len(self.outputs)} arrays")

    def _out(self, call: _core.CallAccess) -> Any:
        arrays = tuple(
            port and self.arrays.wrap(call.tensor(index, self.arrays.gpu), False)
            for index, port in enumerate(self.outputs, len(self.inputs))
        )
        return arrays[0] if len(arrays) == 1 else arrays

    def _deliver(self, call: _core.CallAccess, index: int, result: Any) -> None:
        output = self.outputs[index]
        if output is None:
            return
        if result is None:
            raise _fault(f"it returns None for output {index}")

        port, promised = len(self.inputs) + index, output[1]
        result = self.arrays.adopt(result)
        if result.shape != promised:
            shape = list(result.shape)
            if len(shape) != len(promised) or any(
                rule not in (size, -1) for size, rule in zip(shape, promised, strict=True)
            ):
                raise _fault(
                    f"it returns the shape {shape} for output {index}, where its rule has promised "
                    f"{list(promised)}. Without `infer=`, that is the first input's"
                )
            call.allocate(port, shape)
        self.arrays.store(call, port, result)


def _fault(message: str) -> _core.Refusal:
    """The pack's own mistake, which no other input would mend."""
    return _core.Refusal(StatusCode.RUNTIME, message.encode())
