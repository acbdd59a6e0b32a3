"""The element types, as the engine, ONNX and NumPy name them."""

from typing import Any

import numpy as np

from mini_infer._errors import Error, StatusCode

# The engine's names, with ONNX's codes.
CODES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "string": 8,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
    "bfloat16": 16,
    "float8e4m3fn": 17,
    "float8e4m3fnuz": 18,
    "float8e5m2": 19,
    "float8e5m2fnuz": 20,
    "uint4": 21,
    "int4": 22,
    "float4e2m1": 23,
    "float8e8m0": 24,
    "uint2": 25,
    "int2": 26,
}

# The engine's names for the types of a byte or less that NumPy lacks, with those of ml_dtypes.
SMALL_TYPES = {
    "float8e4m3fn": "float8_e4m3fn",
    "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2",
    "float8e5m2fnuz": "float8_e5m2fnuz",
    "uint4": "uint4",
    "int4": "int4",
    "float4e2m1": "float4_e2m1fn",
    "float8e8m0": "float8_e8m0fnu",
    "uint2": "uint2",
    "int2": "int2",
}

_ONNX_NAMES = {"float32": "float", "float64": "double"}
_CODES_BY_NUMPY_NAME = {SMALL_TYPES.get(name, name): code for name, code in CODES.items()}


def tensor_type(name: str) -> str:
    """As ONNX writes it, such as "tensor(float)"."""
    return f"tensor({_ONNX_NAMES.get(name, name)})"


def numpy_type(name: str) -> np.dtype[Any]:
    if name == "string":
        return np.dtype(object)
    if name == "bfloat16" or name in SMALL_TYPES:
        import ml_dtypes  # Slow to import, and few models need it.

        scalar_type: type[np.generic] = getattr(ml_dtypes, SMALL_TYPES.get(name, name))
        return np.dtype(scalar_type)
    return np.dtype(name)


def type_code(element_type: Any) -> int:
    """Of one of NumPy's types. An integer is ONNX's code already."""
    if isinstance(element_type, int | np.integer):
        return int(element_type)

    dtype = np.dtype(element_type)
    if dtype.name not in _CODES_BY_NUMPY_NAME or not dtype.isnative:
        raise Error(f"buffers of {dtype} are not supported", StatusCode.NOT_IMPLEMENTED)
    return _CODES_BY_NUMPY_NAME[dtype.name]
