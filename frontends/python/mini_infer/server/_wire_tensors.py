"""Tensors as the Open Inference Protocol writes them: in JSON, or as bytes that follow it."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mini_infer._errors import Error, StatusCode
from mini_infer._types import numpy_type

# The protocol's names, with the engine's.
DATATYPES = {
    "BOOL": "bool",
    "UINT8": "uint8",
    "UINT16": "uint16",
    "UINT32": "uint32",
    "UINT64": "uint64",
    "INT8": "int8",
    "INT16": "int16",
    "INT32": "int32",
    "INT64": "int64",
    "FP16": "float16",
    "BF16": "bfloat16",
    "FP32": "float32",
    "FP64": "float64",
    "BYTES": "string",
}
_NAMES = {dtype: name for name, dtype in DATATYPES.items()}
_JSON_TYPES: dict[str, set[type]] = {"bool": {bool}, "string": {str}}

MOST_STRINGS = 1 << 20  # Each costs ten times its four bytes on the wire.
_LENGTH_BYTES = 4


def datatype_of(dtype: str) -> str:
    """One that the protocol lacks keeps its own name."""
    return _NAMES.get(dtype, dtype.upper())


def _shaped(array: NDArray[Any], shape: list[int]) -> NDArray[Any]:
    if array.size != math.prod(shape):
        raise Error(f"has {array.size} elements, and the shape {shape} needs {math.prod(shape)}")
    try:
        return array.reshape(shape)
    except ValueError:
        raise Error(f"the shape {shape} is too large") from None


def _check_strings(shape: list[int]) -> None:
    if math.prod(shape) > MOST_STRINGS:
        raise Error(f"has more than {MOST_STRINGS} strings", StatusCode.OUT_OF_MEMORY)


def from_json(data: list[Any], dtype: str, shape: list[int]) -> NDArray[Any]:
    """The list is flat or nested. A number that the type cannot hold is refused."""
    while (kinds := set(map(type, data))) == {list}:
        data = list(itertools.chain.from_iterable(data))

    is_integer = "int" in dtype
    if not kinds <= _JSON_TYPES.get(dtype, {int} if is_integer else {int, float}):
        raise Error(f"its data is not all {datatype_of(dtype)}")
    if (
        is_integer
        and data
        and not np.iinfo(dtype).min <= min(data) <= max(data) <= np.iinfo(dtype).max
    ):
        raise Error(f"its values do not fit {datatype_of(dtype)}")
    if dtype == "string":
        _check_strings(shape)

    with np.errstate(over="ignore"):
        wide = np.array(data, np.float64 if "float" in dtype else numpy_type(dtype))
        array = wide.astype(numpy_type(dtype), copy=False)
    if "float" in dtype and not np.isfinite(array).all():
        raise Error(f"its values do not fit {datatype_of(dtype)}")
    return _shaped(array, shape)


def _strings_in(raw: memoryview, count: int) -> NDArray[Any]:
    strings: list[bytes] = []
    start = 0
    while start < len(raw) and len(strings) <= count:
        end = start + _LENGTH_BYTES + int.from_bytes(raw[start : start + _LENGTH_BYTES], "little")
        if end > len(raw):
            raise Error(f"its string {len(strings)} goes past the end of its bytes")
        strings.append(bytes(raw[start + _LENGTH_BYTES : end]))
        start = end
    return np.array(strings, object)


def from_bytes(raw: memoryview, dtype: str, shape: list[int]) -> NDArray[Any]:
    """Numbers are little-endian and row-major. Each string follows its length."""
    if dtype == "string":
        _check_strings(shape)
        return _shaped(_strings_in(raw, math.prod(shape)), shape)

    needed = math.prod(shape) * numpy_type(dtype).itemsize
    if len(raw) != needed:
        raise Error(f"has {len(raw)} bytes, and {datatype_of(dtype)} of {shape} needs {needed}")
    if dtype == "bool":
        return _shaped(np.frombuffer(raw, np.uint8) != 0, shape)

    # An array at an odd address is copied later, but NumPy calls an empty one aligned.
    return _shaped(np.frombuffer(raw or b"", numpy_type(dtype)), shape)


def _encoded(array: NDArray[Any]) -> list[bytes]:
    return [text.encode(errors="surrogateescape") for text in array.flat]


def to_bytes(array: NDArray[Any]) -> bytes:
    if array.dtype != object:
        return array.tobytes()
    return b"".join(len(raw).to_bytes(_LENGTH_BYTES, "little") + raw for raw in _encoded(array))


def to_json(array: NDArray[Any]) -> NDArray[Any] | list[str]:
    """What orjson can write."""
    if array.dtype != object:
        return array.reshape(-1).astype(
            np.float32 if array.dtype.name == "bfloat16" else array.dtype
        )
    try:
        return [raw.decode() for raw in _encoded(array)]
    except UnicodeDecodeError:
        raise Error("holds bytes that are no text: ask for it as binary data") from None
