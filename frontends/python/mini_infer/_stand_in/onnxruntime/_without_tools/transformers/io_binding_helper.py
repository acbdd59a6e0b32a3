"""Converts between ONNX's names for tensors' types, NumPy's types and PyTorch's."""

from typing import Any

import numpy as np

from mini_infer import InferenceSession, NodeArg
from mini_infer._types import CODES, SMALL_TYPES, numpy_type, tensor_type

_NAMES = {tensor_type(name): name for name in CODES}


def _name_of(ort_type: str) -> str:
    if ort_type not in _NAMES:
        raise ValueError(f"{ort_type} is not the type of a tensor")
    return _NAMES[ort_type]


def _type_among(arguments: list[NodeArg], name: str) -> str:
    for argument in arguments:
        if argument.name == name:
            return argument.type
    raise ValueError(f"the model has no input or output '{name}'")


def _torch_type(name: str) -> Any:
    import torch  # Only those who ask for its types have it.

    return getattr(torch, SMALL_TYPES.get(name, name))


def _types_of(session: InferenceSession) -> dict[str, str]:
    return {each.name: each.type for each in (*session.get_inputs(), *session.get_outputs())}


class TypeHelper:
    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_among(ort_session.get_inputs(), name)

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_among(ort_session.get_outputs(), name)

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return CODES[_name_of(ort_type)]

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return numpy_type(_name_of(ort_type)).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return _torch_type(_name_of(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        return _torch_type(np.dtype(numpy_type).name)

    @staticmethod
    def torch_type_to_numpy_type(torch_type: Any) -> Any:
        return numpy_type(str(torch_type).removeprefix("torch.")).type

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        types = _types_of(ort_session)
        return {name: TypeHelper.ort_type_to_numpy_type(each) for name, each in types.items()}

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        types = _types_of(ort_session)
        return {name: TypeHelper.ort_type_to_torch_type(each) for name, each in types.items()}
