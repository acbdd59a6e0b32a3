"""Python's values as the engine's, and back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mini_infer import _core
from mini_infer._errors import Error

_ONNX_NAMES = {"float32": "float", "float64": "double"}
_PLAIN_TYPES = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefd")

# Our names for the small types, with those of ml_dtypes, and ONNX's codes.
_SMALL_TYPES = {
    "float8e4m3fn": ("float8_e4m3fn", 17),
    "float8e4m3fnuz": ("float8_e4m3fnuz", 18),
    "float8e5m2": ("float8_e5m2", 19),
    "float8e5m2fnuz": ("float8_e5m2fnuz", 20),
    "uint4": ("uint4", 21),
    "int4": ("int4", 22),
    "float4e2m1": ("float4_e2m1fn", 23),
    "float8e8m0": ("float8_e8m0fnu", 24),
    "uint2": ("uint2", 25),
    "int2": ("int2", 26),
}
_SMALL_CODES = dict(_SMALL_TYPES.values())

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
    if info.key_dtype:
        text = f"map({info.key_dtype},{text})"
        return NodeArg(info.name, f"seq({text})" if len(info.shape) > 1 else text, [])

    if info.is_sequence:
        text = f"seq({text})"
    if info.is_optional:
        text = f"optional({text})"

    has_shape = info.has_rank and not info.is_sequence
    shape = [None if size == "" else size for size in info.shape] if has_shape else []
    return NodeArg(info.name, text, shape)


def _numpy_type(name: str) -> np.dtype[Any]:
    if name == "string":
        return np.dtype(object)
    if name == "bfloat16" or name in _SMALL_TYPES:
        import ml_dtypes  # Slow to import, and few models need it.

        return np.dtype(getattr(ml_dtypes, name if name == "bfloat16" else _SMALL_TYPES[name][0]))
    return np.dtype(name)


def _from_numpy(array: NDArray[Any]) -> _core.Tensor:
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


def _from_dlpack(value: Any) -> _core.Tensor:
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
        return _from_numpy(texts)

    given = np.asarray(value)
    if given.dtype.kind not in "biuf" and given.dtype.name not in ("bfloat16", *_SMALL_CODES):
        raise Error(f"expected an array or a list of numbers, not {type(value).__name__}")

    array = given.astype(_numpy_type(dtype))
    is_exact = np.array_equal(array.astype(np.int8) if dtype in _SMALL_TYPES else array, given)
    if "float" not in dtype and not is_exact:
        raise Error(f"its values do not fit {dtype}")
    return _from_numpy(array)


def _to_tensor(value: object, info: _core.TensorInfo) -> _core.Tensor:
    if isinstance(value, np.ndarray):
        return _from_numpy(value)
    if isinstance(value, _core.Tensor):
        return value
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    return _from_list(value, info.dtype)


def _to_map(value: object, info: _core.TensorInfo, key_dtype: str) -> _core.Container:
    """ONNX Runtime also takes a sole map in a list."""
    maps = value if isinstance(value, list | tuple) else [value]
    is_sequence = len(info.shape) > 1
    if not all(isinstance(each, Mapping) for each in maps) or (len(maps) != 1 and not is_sequence):
        raise Error("expected a list of dicts" if is_sequence else "expected one dict")
    if any(each.keys() != maps[0].keys() for each in maps):
        raise Error("its dicts must all have the same keys")

    keys = list(maps[0]) if maps else []
    rows = [[each[key] for key in keys] for each in maps] or np.empty((0, 0))
    values = rows if is_sequence else rows[0]
    return _core.Container(info, [_from_list(keys, key_dtype), _from_list(values, info.dtype)])


def to_engine(value: object, info: _core.TensorInfo) -> _core.Tensor | _core.Container:
    """A sequence is a list of arrays, a map is a dict, and an absent optional is None."""
    try:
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
    dtype = tensor.dtype
    if dtype == "string":
        return np.array(_core.export_strings(tensor), dtype=object).reshape(tensor.shape)
    if dtype in _SMALL_TYPES:
        return _core.export_codes(tensor).view(_numpy_type(dtype))

    array = _core.export_numpy(tensor)
    return array.view(_numpy_type(dtype)) if dtype == "bfloat16" else array


def from_engine(value: _core.Tensor | _core.Container, as_numpy: bool) -> Any:
    if isinstance(value, _core.Tensor):
        return to_numpy(value) if as_numpy or value.dtype == "string" else value
    if value.is_map:
        return _core.export_map(value)
    if value.is_absent:
        return None

    # A container's items may be the model's own weights, or the caller's inputs.
    items = [to_numpy(item).copy() for item in value.items]
    return items if value.is_sequence else items[0]
