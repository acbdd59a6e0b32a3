"""Python's values as the engine's, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mini_infer import _core
from mini_infer._errors import Error
from mini_infer._types import CODES, SMALL_TYPES, numpy_type, tensor_type

Value = _core.Tensor | _core.Container

_PLAIN_TYPES = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefd")
_NATIVE_DTYPES = frozenset(map(np.dtype, _PLAIN_TYPES))
_SMALL_CODES = {numpy_name: CODES[name] for name, numpy_name in SMALL_TYPES.items()}

# In DLPack's numbering: device memory and managed memory, and the legacy default stream.
_CUDA_DEVICES = (2, 13)
_CUDA_STREAM = 1


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A size that varies is its name, or None if it has none."""

    name: str
    type: str
    shape: list[int | str | None]


def describe(info: _core.TensorInfo, declared: Sequence[int | str] = ()) -> NodeArg:
    """Programs look for the file's own names of sizes, so those come before the planner's."""
    text = tensor_type(info.dtype)
    if info.key_dtype:
        text = f"map({info.key_dtype},{text})"
        return NodeArg(info.name, f"seq({text})" if len(info.shape) > 1 else text, [])

    if info.is_sequence:
        text = f"seq({text})"
    if info.is_optional:
        text = f"optional({text})"

    shape = info.shape if info.has_rank and not info.is_sequence else []
    if len(declared) == len(shape):
        shape = [
            word if isinstance(size, str) and isinstance(word, str) and word else size
            for size, word in zip(shape, declared, strict=True)
        ]
    return NodeArg(info.name, text, [None if size == "" else size for size in shape])


def is_ready(value: object) -> bool:
    """Whether it is an array that the engine reads as it lies."""
    return type(value) is np.ndarray and value.dtype in _NATIVE_DTYPES and value.flags.carray


def from_numpy(array: NDArray[Any]) -> _core.Tensor:
    dtype, flags = array.dtype, array.flags
    if dtype.kind in "OUST":
        return _core.import_strings(array.ravel().tolist(), array.shape)
    if not (flags.c_contiguous and flags.aligned and dtype.isnative):
        array = array.astype(dtype.type, order="C")

    if dtype.type in _PLAIN_TYPES:
        return _core.import_array(array)
    if dtype.name == "bfloat16":
        return _core.import_bfloat16(array.view(np.uint16))
    if dtype.name in _SMALL_CODES:
        return _core.import_codes(array.view(np.uint8), _SMALL_CODES[dtype.name])
    raise Error(f"arrays of {dtype} are not supported")


def _export(value: Any, stream: int | None) -> Any:
    """Only DLPack 1.0 can hand over a read-only tensor, and older producers cannot be asked."""
    try:
        return value.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        return value.__dlpack__(stream=stream)


def from_dlpack(value: Any) -> _core.Tensor:
    if hasattr(value, "contiguous"):
        value = value.contiguous()

    kind, device = value.__dlpack_device__()
    if kind not in _CUDA_DEVICES:
        return _core.import_array(_export(value, None))

    # The producer makes that stream of the current device wait for its own, and the run waits for
    # that stream.
    return _core.import_array(_core.call_on_cuda(device, lambda: _export(value, _CUDA_STREAM)))


def _from_list(value: object, dtype: str) -> _core.Tensor:
    """Lists and plain values have no type of their own, and take the input's."""
    if dtype == "string":
        texts = np.asarray(value, dtype=object)
        if not all(isinstance(text, str | bytes) for text in texts.flat):
            raise Error("expected an array, or a list that holds only strings")
        return from_numpy(texts)

    given = np.asarray(value)
    if given.dtype.kind not in "biuf" and given.dtype.name not in ("bfloat16", *_SMALL_CODES):
        raise Error(f"expected an array or a list of numbers, not {type(value).__name__}")

    array = given.astype(numpy_type(dtype))
    is_exact = np.array_equal(array.astype(np.int8) if dtype in SMALL_TYPES else array, given)
    if "float" not in dtype and not is_exact:
        raise Error(f"its values do not fit {dtype}")
    return from_numpy(array)


def _to_tensor(value: object, info: _core.TensorInfo) -> _core.Tensor:
    if isinstance(value, np.ndarray):
        return from_numpy(value)
    if isinstance(value, _core.Tensor):
        return value
    if hasattr(value, "__dlpack__"):
        return from_dlpack(value)
    return _from_list(value, info.dtype)


def _to_map(value: object, info: _core.TensorInfo, key_dtype: str) -> _core.Container:
    """ONNX Runtime also takes a sole map in a list."""
    maps: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    is_sequence = len(info.shape) > 1
    if not all(isinstance(each, Mapping) for each in maps) or (len(maps) != 1 and not is_sequence):
        raise Error("expected a list of dicts" if is_sequence else "expected one dict")
    if any(each.keys() != maps[0].keys() for each in maps):
        raise Error("its dicts must all have the same keys")

    keys = list(maps[0]) if maps else []
    rows = [[each[key] for key in keys] for each in maps] or np.empty((0, 0))
    values = rows if is_sequence else rows[0]
    return _core.Container(info, [_from_list(keys, key_dtype), _from_list(values, info.dtype)])


def to_engine(value: object, info: _core.TensorInfo) -> Value:
    """A sequence is a list of arrays, a map is a dict, and an absent optional is None."""
    try:
        if isinstance(value, _core.Container):
            return value
        if key_dtype := info.key_dtype:
            return _to_map(value, info, key_dtype)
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


def snapshot(value: Value, info: _core.TensorInfo) -> Value:
    """A copy, which stays as it is when the caller writes to the original."""
    if isinstance(value, _core.Tensor):
        return _core.copy_tensor(value, False)
    if value.is_absent:
        return value
    return _core.Container(info, [_core.copy_tensor(item, False) for item in value.items])


def to_numpy(tensor: _core.Tensor) -> NDArray[Any]:
    dtype = tensor.dtype
    if dtype == "string":
        return np.array(_core.export_strings(tensor), dtype=object).reshape(tensor.shape)
    if dtype in SMALL_TYPES:
        return _core.export_codes(tensor).view(numpy_type(dtype))

    array = _core.export_numpy(tensor)
    return array.view(numpy_type(dtype)) if dtype == "bfloat16" else array


def from_engine(value: Value, as_numpy: bool) -> Any:
    if isinstance(value, _core.Tensor):
        return to_numpy(value) if as_numpy or value.dtype == "string" else value
    if value.is_map:
        return _core.export_map(value)
    if value.is_absent:
        return None

    # A container's items may be the model's own weights, or the caller's inputs.
    items = [to_numpy(item).copy() for item in value.items]
    return items if value.is_sequence else items[0]
