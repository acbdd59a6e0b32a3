"""The graph, as shape rules and rewrites read it. All of it is valid until they return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mini_infer import _core
from mini_infer._pack_dims import Size, size_of
from mini_infer._types import CODES, numpy_type, type_code
from mini_infer._values import to_numpy

_TYPE_NAMES = {code: name for name, code in CODES.items()}


def dtype_of(code: int) -> np.dtype[Any]:
    return numpy_type(_TYPE_NAMES[code])


def code_of(dtype: DTypeLike) -> int:
    """Both `str` and `object` stand for strings."""
    resolved = numpy_type(dtype) if isinstance(dtype, str) and dtype in CODES else np.dtype(dtype)
    return CODES["string"] if resolved.kind in "OUST" else type_code(resolved)


@dataclass(frozen=True)
class TensorType:
    """What a shape rule may return for an output.

    None in the shape is a size that the data decides. Without a dtype, it is the first input's.
    """

    shape: Sequence[Size | None]
    dtype: DTypeLike | None = None


class _Handle:
    def __init__(self, access: _core.GraphAccess, handle: int) -> None:
        self._access = access
        self._handle = handle

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Handle) and self._handle == other._handle

    def __hash__(self) -> int:
        return hash(self._handle)


class Value(_Handle):
    """A tensor of the graph, as a shape rule or a rewrite sees it. It lasts until that returns.

    It has a `name`, a `shape` of ints and `Dim`s, and an `ndim`. `is_output` says whether the
    model returns it.
    """

    def __init__(self, access: _core.GraphAccess, handle: int) -> None:
        super().__init__(access, handle)
        self.name, self._code, dims, self._producer, self.is_output = access.describe_value(handle)
        self.shape = tuple(size_of(access, dim) for dim in dims)
        self.ndim = len(dims)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The elements' type. For strings it is `object`."""
        return dtype_of(self._code)

    @property
    def constant(self) -> NDArray[Any] | None:
        """A copy of its contents, if it is a constant."""
        tensor = self._access.constant(self._handle)
        return None if tensor is None else to_numpy(tensor)

    @property
    def producer(self) -> "Node | None":
        """The node that computes it, or None for an input or a constant."""
        return Node(self._access, self._producer) if self._producer else None

    @property
    def consumers(self) -> list["Node"]:
        """The nodes that read it."""
        return [Node(self._access, node) for node in self._access.consumers(self._handle)]

    def made_by(self, op_type: str, domain: str = "") -> "Node | None":
        """Its producer, if that is this operator."""
        node = self.producer
        return node if node and (node.domain, node.op_type) == (domain, op_type) else None

    def __repr__(self) -> str:
        return f"<Value '{self.name}' of shape {list(self.shape)}>"


class Node(_Handle):
    """A node of the graph, as a rewrite sees it. It lasts until that returns.

    It has a `name`, a `domain`, an `op_type`, and the `version` of its domain's opset.
    """

    def __init__(self, access: _core.GraphAccess, handle: int) -> None:
        super().__init__(access, handle)
        self.name, self.domain, self.op_type, self.version, self._inputs, self._outputs = (
            access.describe_node(handle)
        )

    def _values(self, handles: list[int]) -> list[Value | None]:
        return [Value(self._access, handle) if handle else None for handle in handles]

    @property
    def inputs(self) -> list[Value | None]:
        """Its inputs, with None for one that it leaves out."""
        return self._values(self._inputs)

    @property
    def outputs(self) -> list[Value | None]:
        """Its outputs, with None for one that it leaves out."""
        return self._values(self._outputs)

    def field(self, name: str) -> Any:
        """The node's attribute, else the operator's default, else None."""
        value = self._access.field(self._handle, name)
        return to_numpy(value) if isinstance(value, _core.Tensor) else value

    def __repr__(self) -> str:
        return f"<Node '{self.name}' ({self.op_type})>"
