"""Python's values as the engine's, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mini_infer import _core
from mini_infer._errors import Error

_ONNX_NAMES = {"float32": "float", "float64": "double"}
_PLAIN_TYPES = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefd")

# In DLPack's numbering: device memory and managed memory, and the legacy default stream.
_CUDA_DEVICES = (2, 13)
_CUDA_STREAM = 1


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A size that varies is its name, or None if it has none."""

    name: str
    type: str
    shape: list[int | str | None]


def describe(info: _core.TensorInfo) -> NodeArg:
    text = f"tensor({_ONNX_NAMES.get(info.dtype, info.dtype)})"
    if info.is_sequence:
        text = f"seq({text})"
    if info.is_optional:
        text = f"optional({text})"

    has_shape = info.has_rank and not info.is_sequence
    shape = [None if size == "" else size for size in info.shape] if has_shape else []
    return NodeArg(info.name, text, shape)


def _numpy_type(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes  # Slow to import, and few models need it.

        name = ml_dtypes.bfloat16.__name__  # NumPy knows it from now on.
    return np.dtype(name)


def _from_numpy(array: NDArray[Any]) -> _core.Tensor:
    dtype, flags = array.dtype, array.flags
    if not (flags.c_contiguous and flags.aligned and dtype.isnative):
        array = array.astype(dtype.type, order="C")

    if dtype.type in _PLAIN_TYPES:
        return _core.import_array(array)
    if dtype.name == "bfloat16":
        return _core.import_bfloat16(array.view(np.uint16))
    raise Error(f"arrays of {dtype} are not supported")


def _export(value: Any, stream: int | None) -> Any:
    """Only DLPack 1.0 can hand over a read-only tensor, and older producers cannot be asked."""
    try:
        return value.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        return value.__dlpack__(stream=stream)


def _from_dlpack(value: Any) -> _core.Tensor:
    if hasattr(value, "contiguous"):
        value = value.contiguous()

    kind, device = value.__dlpack_device__()
    if kind not in _CUDA_DEVICES:
        return _core.import_array(_export(value, None))

    # The producer makes that stream of the current device wait for its own, and the run waits for
    # that stream.
    return _core.import_array(_core.call_on_cuda(device, lambda: _export(value, _CUDA_STREAM)))


def _from_numbers(value: object, dtype: str) -> _core.Tensor:
    """Lists and plain numbers have no type of their own, and take the input's."""
    given = np.asarray(value)
    if given.dtype.kind not in "biuf":
        raise Error(f"expected an array or a list of numbers, not {type(value).__name__}")

    array = given.astype(_numpy_type(dtype))
    if array.dtype.kind in "biu" and not np.array_equal(array, given):
        raise Error(f"its values do not fit {dtype}")
    return _from_numpy(array)


def _to_tensor(value: object, info: _core.TensorInfo) -> _core.Tensor:
    if isinstance(value, np.ndarray):
        return _from_numpy(value)
    if isinstance(value, _core.Tensor):
        return value
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    return _from_numbers(value, info.dtype)


def to_engine(value: object, info: _core.TensorInfo) -> _core.Tensor | _core.Container:
    """A sequence is a list of arrays, and an optional without a value is None."""
    try:
        if info.is_optional and value is None:
            return _core.Container(info, None)
        if info.is_sequence:
            if not isinstance(value, list | tuple):
                raise Error(f"expected a list of arrays, not {type(value).__name__}")
            return _core.Container(info, [_to_tensor(item, info) for item in value])

        tensor = _to_tensor(value, info)
        return _core.Container(info, [tensor]) if info.is_optional else tensor
    except Error as error:
        raise Error(f"input '{info.name}': {error}", error.code) from None
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"input '{info.name}': {error}") from error


def to_host(value: object, info: _core.TensorInfo) -> _core.Tensor:
    tensor = to_engine(value, info)
    if not isinstance(tensor, _core.Tensor):
        raise Error(f"'{info.name}' is no tensor")
    return tensor if tensor.device == "cpu" else _core.copy_tensor(tensor, True)


def snapshot(
    value: _core.Tensor | _core.Container, info: _core.TensorInfo
) -> _core.Tensor | _core.Container:
    """A copy, which stays as it is when the caller writes to the original."""
    if isinstance(value, _core.Tensor):
        return _core.copy_tensor(value, False)
    if value.is_absent:
        return value
    return _core.Container(info, [_core.copy_tensor(item, False) for item in value.items])


def to_numpy(tensor: _core.Tensor) -> NDArray[Any]:
    array = _core.export_numpy(tensor)
    return array.view(_numpy_type("bfloat16")) if tensor.dtype == "bfloat16" else array


def from_engine(value: _core.Tensor | _core.Container, as_numpy: bool) -> Any:
    if isinstance(value, _core.Tensor):
        return to_numpy(value) if as_numpy else value
    if value.is_absent:
        return None

    # A container's items may be the model's own weights, or the caller's inputs.
    items = [to_numpy(item).copy() for item in value.items]
    return items if value.is_sequence else items[0]
