"""Memory on a device, apart from any session."""

import functools

from mini_infer import _core
from mini_infer._config import make_config
from mini_infer._nvidia import load_wheel_libraries
from mini_infer._types import CODES


def device_named(device_type: str, device_id: int) -> str:
    """The engine's name for what ONNX Runtime gives as a type and a number."""
    kind = device_type.lower()
    return kind if kind == "cpu" else f"{'cuda' if kind == 'gpu' else kind}:{device_id}"


@functools.cache
def memory_of(device: str) -> _core.DeviceMemory:
    config = make_config(None, {"device": device})
    if config.uses_cuda:
        load_wheel_libraries()
    return _core.DeviceMemory.open(config)


def copy_into(destination: _core.Tensor, source: _core.Tensor) -> None:
    """They have the same type and the same number of elements."""
    if destination.device == "cpu":
        memory_of(source.device).copy(destination, source)
    elif source.device in ("cpu", destination.device):
        memory_of(destination.device).copy(destination, source)
    else:
        copy_into(destination, moved(source, "cpu"))


def moved(tensor: _core.Tensor, device: str) -> _core.Tensor:
    """The tensor itself if it is there already, or else a copy."""
    if tensor.device == device:
        return tensor
    copy = memory_of(device).zeros(CODES[tensor.dtype], tensor.shape)
    copy_into(copy, tensor)
    return copy
