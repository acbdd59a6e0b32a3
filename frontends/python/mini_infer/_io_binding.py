"""ONNX Runtime's way to run on memory that the caller holds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mini_infer import _core
from mini_infer._errors import Error, WrongType
from mini_infer._memory import copy_into, device_named, memory_of, moved
from mini_infer._options import RunOptions
from mini_infer._ort_value import OrtValue, wrap_result
from mini_infer._types import type_code
from mini_infer._values import Value, from_engine

if TYPE_CHECKING:
    from mini_infer._session import InferenceSession


@dataclass
class _Output:
    device: str
    value: OrtValue
    is_callers: bool  # Or else a run allocates it.

    def receive(self, result: Value) -> None:
        """While the shape holds, results go to one address, since programs read it again."""
        if not isinstance(result, _core.Tensor) or result.dtype == "string":
            self.value = wrap_result(result)
        elif self.value.is_tensor() and self.value._tensor.shape == result.shape:
            copy_into(self.value._tensor, result)
        else:
            self.value = OrtValue(moved(result, self.device))


def _buffer(device: str, element_type: Any, shape: Sequence[int], address: int) -> OrtValue:
    sizes = [int(size) for size in shape]
    return OrtValue(_core.tensor_at(address, type_code(element_type), sizes, device))


def _require_ort_value(value: object) -> None:
    if not isinstance(value, OrtValue):
        raise WrongType(f"expected an OrtValue, not {type(value).__name__}")


def _wait_for(devices: Iterable[str]) -> None:
    for device in set(devices) - {"cpu"}:
        memory_of(device).wait_for_device()


class IOBinding:
    """The inputs and outputs of `session.run_with_iobinding`. One thread uses it at a time.

    Each run reads the inputs anew. Memory that is bound by its address must outlive the binding.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Value] = {}
        self._outputs: dict[str, _Output] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: object) -> None:
        """Takes any value that `InferenceSession.run` takes."""
        self._inputs[name] = self._session._sess.convert_input(name, arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Runs read the value where it lies, on the CPU or on a device."""
        _require_ort_value(ortvalue)
        self._inputs[name] = self._session._sess.convert_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds contiguous memory by its address. The type is NumPy's, or ONNX's code."""
        device = device_named(device_type, device_id)
        self.bind_ortvalue_input(name, _buffer(device, element_type, shape, buffer_ptr))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Runs write into the value, which must have the output's type and shape."""
        _require_ort_value(ortvalue)
        self._session._sess.check_outputs([name])
        self._outputs[name] = _Output(ortvalue._tensor.device, ortvalue, is_callers=True)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without an address, the run allocates the output on that device."""
        device = device_named(device_type, device_id)
        if buffer_ptr is None:
            self._session._sess.check_outputs([name])
            self._outputs[name] = _Output(device, OrtValue(None), is_callers=False)
        elif element_type is None or shape is None:
            raise ValueError("buffer_ptr needs element_type and shape")
        else:
            self.bind_ortvalue_output(name, _buffer(device, element_type, shape, buffer_ptr))

    def clear_binding_inputs(self) -> None:
        """Forgets all the inputs."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Forgets all the outputs."""
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Waits for every stream of their devices. A run by itself waits for the default one."""
        _wait_for(each.device for each in self._inputs.values() if isinstance(each, _core.Tensor))

    def synchronize_outputs(self) -> None:
        """There is nothing to wait for: a run returns when its outputs are ready."""

    def get_outputs(self) -> list[OrtValue]:
        """The bound outputs, in the order in which they were first bound."""
        return [output.value for output in self._outputs.values()]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """As `get_outputs`, but as NumPy arrays that later runs do not change."""
        copies = []
        for name, output in self._outputs.items():
            value = output.value._value
            if value is None:
                raise Error(f"the output '{name}' has no value before a run")
            if isinstance(value, _core.Tensor) and value.device == "cpu":
                copies.append(from_engine(_core.copy_tensor(value, True), as_numpy=True))
            else:
                copies.append(output.value.numpy())
        return copies

    def _run(self, options: RunOptions | None) -> None:
        if not self._outputs:
            raise Error("no output is bound")

        outputs = self._outputs.items()
        allocated = {name: output for name, output in outputs if not output.is_callers}
        model = self._session._sess
        results = model.execute(
            list(self._outputs),
            model.convert(self._inputs),
            options,
            on_device=any(output.device != "cpu" for output in allocated.values()),
            bound=[(name, output.value._tensor) for name, output in outputs if output.is_callers],
        )
        for name, result in zip(self._outputs, results, strict=True):
            if name in allocated:
                allocated[name].receive(result)
