"""Rewrites and examples that are written in Python, and how they add nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mini_infer import _core
from mini_infer._pack_dims import Dim, UndecidedError, raw_dim
from mini_infer._pack_graph import Node, Value, code_of
from mini_infer._pack_operator import DECLINED
from mini_infer._pack_signature import to_field
from mini_infer._values import from_numpy

# Of ONNX's own domain, as in the C++ SDK.
_OPSET = 24


class Builder:
    """Adds nodes and constants, for a rewrite or an example."""

    def __init__(self, access: _core.GraphAccess) -> None:
        self._access = access

    def op(
        self, name: str, /, *inputs: Any, outputs: int = 1, version: int = 0, **fields: Any
    ) -> Any:
        """Adds "Name" or "domain::Name". Returns its output, or a list of several.

        An input is a value, None, an array, a list of sizes, or a number, which takes the type of
        the first value among the inputs.
        """
        domain, _, op_type = name.rpartition("::")
        like = next((each for each in inputs if isinstance(each, Value)), None)
        node = self._access.add_node(
            domain,
            op_type,
            version or (1 if domain else _OPSET),
            [self._handle_of(each, like) for each in inputs],
            {key: to_field(value) for key, value in fields.items() if value is not None},
            outputs,
        )
        values = Node(self._access, node).outputs
        return values[0] if outputs == 1 else values

    def constant(self, contents: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """Adds a constant of numbers. Without a dtype, it has the one that NumPy gives it."""
        return self._add_tensor(False, np.asarray(contents, dtype))

    def input(self, shape_or_array: Any, dtype: DTypeLike = np.float32) -> Value:
        """Adds an input, in an example only. Given a shape, its elements are made up."""
        if isinstance(shape_or_array, np.ndarray):
            return self._add_tensor(True, shape_or_array)
        handle = self._access.add_tensor(True, code_of(dtype), shape_or_array, None)
        return Value(self._access, handle)

    def _add_tensor(self, is_input: bool, array: np.ndarray[Any, Any]) -> Value:
        if array.dtype.kind in "OUST":
            raise TypeError("only numbers can be given as a tensor's elements")
        code, contents = code_of(array.dtype), from_numpy(array)
        return Value(self._access, self._access.add_tensor(is_input, code, array.shape, contents))

    def _handle_of(self, given: Any, like: Value | None) -> int:
        if given is None:
            return 0
        if isinstance(given, list | tuple) and all(isinstance(x, int | Dim) for x in given):
            return self._access.add_shape([raw_dim(self._access, size) for size in given])
        if isinstance(given, np.ndarray | np.generic):
            given = self.constant(given)
        elif not isinstance(given, Value):
            given = self.constant(given, like.dtype if like else np.float32)

        if given._access is not self._access:
            raise RuntimeError("a value was used after the function that was given it had returned")
        return int(given._handle)


@dataclass(frozen=True)
class Rewrite:
    domain: str
    op_type: str
    phase: int
    device: str
    function: Callable[[Node, Builder], Any]

    def apply(self, access: _core.GraphAccess, handle: int) -> None:
        node, builder = Node(access, handle), Builder(access)
        try:
            result = self.function(node, builder)
        except UndecidedError:
            raise _core.Refusal(DECLINED, b"it compares sizes that only a run can tell") from None

        # A pattern's `and` gives None or False where it does not match.
        if result is None or result is False:
            return
        replacements: Sequence[Any] = result if isinstance(result, list | tuple) else [result]
        for output, replacement in zip(node.outputs, replacements, strict=False):
            if output is not None and replacement is not None:
                access.replace(output._handle, builder._handle_of(replacement, output))


@dataclass(frozen=True)
class Example:
    function: Callable[[Builder], Any]

    def build(self, access: _core.GraphAccess) -> None:
        self.function(Builder(access))
