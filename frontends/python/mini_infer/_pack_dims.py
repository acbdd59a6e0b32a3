"""Sizes that only a run will know, with the arithmetic of integers."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import index

from mini_infer import _core
from mini_infer._errors import StatusCode

# The ABI's mi_dim_op and mi_relation.
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _MIN, _MAX, _BROADCAST = range(7)
_EQUAL, _LESS_EQUAL, _BROADCASTS_TO = range(3)

RawDim = tuple[int, int]


class UndecidedError(TypeError):
    """A comparison of sizes was used as a bool, but its answer depends on the run."""


class Dim:
    """A size that varies, such as `batch`. One that is known is a plain int.

    It has `+`, `-`, `*`, `//` and `%`. Pass a comparison to `require`, since an `if` works only
    where every run gives the same answer.
    """

    def __init__(self, access: _core.GraphAccess, raw: RawDim) -> None:
        self._access = access
        self._raw = raw

    def _apply(self, operation: int, a: "Size", b: "Size") -> "Size":
        access = self._access
        return size_of(access, access.apply(operation, raw_dim(access, a), raw_dim(access, b)))

    def __add__(self, other: "Size") -> "Size":
        return self._apply(_ADD, self, other)

    def __sub__(self, other: "Size") -> "Size":
        return self._apply(_SUBTRACT, self, other)

    def __rsub__(self, other: "Size") -> "Size":
        return self._apply(_SUBTRACT, other, self)

    def __mul__(self, other: "Size") -> "Size":
        return self._apply(_MULTIPLY, self, other)

    def __floordiv__(self, other: "Size") -> "Size":
        return self._apply(_DIVIDE, self, other)

    def __rfloordiv__(self, other: "Size") -> "Size":
        return self._apply(_DIVIDE, other, self)

    def __mod__(self, other: "Size") -> "Size":
        return self - self // other * other

    def __rmod__(self, other: "Size") -> "Size":
        return other - other // self * self

    def __neg__(self) -> "Size":
        return 0 - self

    __radd__ = __add__
    __rmul__ = __mul__

    def min(self, other: "Size") -> "Size":
        """The lesser of the two in each run."""
        return self._apply(_MIN, self, other)

    def max(self, other: "Size") -> "Size":
        """The greater of the two in each run."""
        return self._apply(_MAX, self, other)

    def __eq__(self, other: "Size") -> "Condition":  # type: ignore[override]
        return Condition(self._access, _EQUAL, self, other)

    def __le__(self, other: "Size") -> "Condition":
        return Condition(self._access, _LESS_EQUAL, self, other)

    def __ge__(self, other: "Size") -> "Condition":
        return Condition(self._access, _LESS_EQUAL, other, self)

    def __lt__(self, other: "Size") -> "Condition":
        return Condition(self._access, _LESS_EQUAL, self + 1, other)

    def __gt__(self, other: "Size") -> "Condition":
        return Condition(self._access, _LESS_EQUAL, other + 1, self)

    def __bool__(self) -> bool:
        return not self == 0  # noqa: SIM201

    def __hash__(self) -> int:
        return hash(self._raw)

    def __repr__(self) -> str:
        return "<a size that varies>"


Size = int | Dim


def size_of(access: _core.GraphAccess, raw: RawDim) -> Size:
    number, expression = raw
    return Dim(access, raw) if expression else number


def raw_dim(access: _core.GraphAccess, size: Size) -> RawDim:
    if not isinstance(size, Dim):
        return index(size), 0
    if size._access is not access:
        raise RuntimeError("a size was used after the function that was given it had returned")
    return size._raw


@dataclass(frozen=True, eq=False)
class Condition:
    """A comparison of sizes. It serves as a bool only where every run gives the same answer."""

    access: _core.GraphAccess
    relation: int
    a: Size
    b: Size

    def __bool__(self) -> bool:
        lowest, highest = self.access.bounds(raw_dim(self.access, self.b - self.a))
        if self.relation == _EQUAL and (lowest == highest == 0 or lowest > 0):
            return lowest == 0
        if highest < 0 or (self.relation == _LESS_EQUAL and lowest >= 0):
            return lowest >= 0
        raise UndecidedError(
            "only a run can tell how these sizes compare. Pass the comparison to "
            "mini_infer.require, or use a size's min or max method"
        )


def require(condition: Condition | bool, message: str) -> None:
    """In a shape rule: refuses the node, or for sizes that vary, each run that breaks this."""
    if isinstance(condition, Condition):
        access = condition.access
        a, b = raw_dim(access, condition.a), raw_dim(access, condition.b)
        access.require(condition.relation, a, b, message)
    elif not condition:
        raise _core.Refusal(StatusCode.INVALID_ARGUMENT, message.encode())


def _broadcast(a: Size, b: Size) -> Size:
    message = "the shapes do not broadcast"
    varying = a if isinstance(a, Dim) else b
    if not isinstance(varying, Dim):
        require(a == b or 1 in (a, b), f"{message} ({a} and {b})")
        return b if a == 1 else a

    both = varying._apply(_BROADCAST, a, b)
    for each in (a, b):
        require(Condition(varying._access, _BROADCASTS_TO, each, both), message)
    return both


def broadcast_shapes(*shapes: Sequence[Size]) -> tuple[Size, ...]:
    """In a shape rule: NumPy's function of this name, for sizes that may vary."""
    result: list[Size] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            result[axis] = _broadcast(result[axis], shape[axis])
    return tuple(result)
