"""ONNX Runtime's handles to values and devices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mini_infer import _core
from mini_infer._errors import Error, WrongType
from mini_infer._memory import copy_into, device_named, memory_of, moved
from mini_infer._types import CODES, tensor_type, type_code
from mini_infer._values import Value, from_dlpack, from_engine, from_numpy


class OrtDevice:
    """The CPU or a GPU, for the methods of `OrtValue`. They also take its type as a text."""

    def __init__(self, device_type: int, memory_type: int = 0, device_id: int = 0) -> None:
        self._type = device_type
        self._id = device_id

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        """From "cpu" or "cuda", and a number."""
        kind = device_named(ort_device_name, device_id).partition(":")[0]
        if kind not in ("cpu", "cuda"):
            raise Error(f"an OrtDevice is 'cpu' or 'cuda', not '{ort_device_name}'")
        return OrtDevice(OrtDevice.cpu() if kind == "cpu" else OrtDevice.cuda(), 0, device_id)

    @staticmethod
    def cpu() -> int:
        """The CPU's `device_type`."""
        return 0

    @staticmethod
    def cuda() -> int:
        """A GPU's `device_type`."""
        return 1

    @staticmethod
    def default_memory() -> int:
        """The only `memory_type` that there is."""
        return 0

    def device_type(self) -> int:
        """Either `OrtDevice.cpu()` or `OrtDevice.cuda()`."""
        return self._type

    def device_id(self) -> int:
        """Its number among the devices of its type."""
        return self._id


def _device(device_type: str | OrtDevice, device_id: int) -> str:
    if isinstance(device_type, OrtDevice):
        is_cpu = device_type.device_type() == OrtDevice.cpu()
        return device_named("cpu" if is_cpu else "cuda", device_type.device_id())
    return device_named(device_type, device_id)


def _shared(array: object) -> _core.Tensor:
    """An OrtValue can be written to, so it gets a copy of an array that cannot."""
    if not isinstance(array, np.ndarray):
        raise WrongType(f"expected a NumPy array, not {type(array).__name__}")
    return from_numpy(array if array.flags.writeable else array.copy())


class OrtValue:
    """A tensor in host memory or on a device. A run may also give a sequence or a map as one."""

    def __init__(self, value: Value | None) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        device_type: str | OrtDevice = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        """Copies an array to a device. On the CPU it shares a contiguous array's memory."""
        return cls(moved(_shared(numpy_obj), _device(device_type, device_id)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], onnx_element_type: int
    ) -> "OrtValue":
        """Reads the array's bytes as elements of that type, in the array's shape."""
        return cls(_core.reinterpret(_shared(data), onnx_element_type))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str | OrtDevice = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        """The type is NumPy's, or ONNX's code. The elements start as zeros."""
        memory = memory_of(_device(device_type, device_id))
        return cls(memory.zeros(type_code(element_type), [int(size) for size in shape]))

    @classmethod
    def from_dlpack(cls, data: Any) -> "OrtValue":
        """Shares the memory of a contiguous tensor, such as PyTorch's, or of a DLPack capsule."""
        if isinstance(data, np.ndarray):
            return cls(_shared(data))
        return cls(from_dlpack(data) if hasattr(data, "__dlpack__") else _core.import_array(data))

    def has_value(self) -> bool:
        """False for an absent optional, and for a bound output before the first run."""
        if isinstance(self._value, _core.Container):
            return not self._value.is_absent
        return self._value is not None

    def is_tensor(self) -> bool:
        """Whether it holds one tensor."""
        return isinstance(self._value, _core.Tensor)

    def is_tensor_sequence(self) -> bool:
        """Whether it holds a sequence of tensors."""
        return isinstance(self._value, _core.Container) and self._value.is_sequence

    def is_sparse_tensor(self) -> bool:
        """Always false: there are no sparse tensors."""
        return False

    def data_type(self) -> str:
        """As ONNX writes it, such as "tensor(float)"."""
        if isinstance(self._value, _core.Container) and self._value.is_sequence:
            return f"seq({tensor_type(self._value.dtype)})"
        return tensor_type(self._tensor.dtype)

    def element_type(self) -> int:
        """ONNX's code for the elements' type."""
        return CODES[self._tensor.dtype]

    def shape(self) -> list[int]:
        """The size of each axis."""
        return list(self._tensor.shape)

    def tensor_size_in_bytes(self) -> int:
        """The size of all its elements."""
        return self._tensor.nbytes

    def data_ptr(self) -> int:
        """The address of its first element."""
        return self._tensor.data_ptr()

    def device_name(self) -> str:
        """The type of its device, such as "cpu" or "cuda"."""
        return self._tensor.device.partition(":")[0] if self.is_tensor() else "cpu"

    def numpy(self) -> Any:
        """A view of what is in host memory, and a copy of what is on a device."""
        if isinstance(self._value, _core.Container):
            return from_engine(self._value, as_numpy=True)
        return from_engine(moved(self._tensor, "cpu"), as_numpy=True)

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrites the elements with as many of the same type. The address stays."""
        copy_into(self._tensor, data._tensor if isinstance(data, OrtValue) else _shared(data))

    def to_dlpack(self) -> Any:
        """A DLPack capsule that shares its memory."""
        return self._tensor.__dlpack__()

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.__dlpack_device__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array: NDArray[Any] = np.asarray(self.numpy(), dtype)
        return array.copy() if copy else array

    @property
    def _ortvalue(self) -> "OrtValue":
        """In ONNX Runtime, the inner object through which programs reach `to_dlpack`."""
        return self

    @property
    def _tensor(self) -> _core.Tensor:
        if not isinstance(self._value, _core.Tensor):
            raise Error("the OrtValue holds no tensor")
        return self._value


def wrap_result(value: Value) -> OrtValue:
    """An optional that has a tensor is that tensor, as in ONNX Runtime."""
    if isinstance(value, _core.Tensor) or value.is_sequence or value.is_map or value.is_absent:
        return OrtValue(value)

    # A container's item may be one of the model's own weights.
    return OrtValue(_core.copy_tensor(value.items[0], True))


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    if len(src) != len(dst):
        raise Error(f"there are {len(src)} sources, but {len(dst)} destinations")
    for source, destination in zip(src, dst, strict=True):
        destination.update_inplace(source)
