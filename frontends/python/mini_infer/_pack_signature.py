"""An operator's inputs and fields, from its function's parameters."""

import inspect
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any

import numpy as np

from mini_infer._values import from_numpy

UNBOUNDED = 2**31 - 1

# Keywords through which the engine passes arrays.
_RESERVED = ("out", "state")

# The ABI's mi_field_type.
_SCALARS = {bool: 1, int: 1, float: 2, str: 3}
_LISTS = {bool: 4, int: 4, float: 5, str: 6}
_TENSOR = 7

_EMPTY = inspect.Parameter.empty


def to_field(value: Any) -> Any:
    """As the engine takes it."""
    if isinstance(value, np.ndarray):
        return from_numpy(value)
    if isinstance(value, list | tuple):
        items = [to_field(item) for item in value]
        return list(map(float, items)) if any(isinstance(x, float) for x in items) else items
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, int | float | str):
        raise TypeError(f"a field cannot be {type(value).__name__}")
    return int(value) if isinstance(value, bool) else value


@dataclass(frozen=True)
class Field:
    name: str
    code: int
    convert: Callable[[Any], Any]  # To the type that the function has asked for.
    default: Any

    @property
    def is_required(self) -> bool:
        return self.default is _EMPTY

    def for_schema(self) -> tuple[str, int, bool, Any]:
        """An empty list has no type, so the function supplies that default itself."""
        has_default = not self.is_required and self.default is not None
        default = to_field(self.convert(self.default)) if has_default else None
        return self.name, self.code, self.is_required, None if default == [] else default


def _type_of_default(default: Any) -> Any:
    if isinstance(default, list | tuple) and default:
        is_mixed = any(isinstance(item, float) for item in default)
        return Sequence[float if is_mixed else type(default[0])]  # type: ignore[misc]
    return type(default)


def _field_of(parameter: inspect.Parameter, names: dict[str, Any]) -> Field:
    name, kind, default = parameter.name, parameter.annotation, parameter.default
    if isinstance(kind, str):
        kind = eval(kind, names)  # As typing does, but only for the fields.
    if kind is _EMPTY:
        kind = _type_of_default(default)

    if typing.get_origin(kind) in (typing.Union, UnionType):
        kinds = [each for each in typing.get_args(kind) if each is not NoneType]
        kind = kinds[0] if len(kinds) == 1 else kind
    origin, items = typing.get_origin(kind), typing.get_args(kind)

    if kind in _SCALARS:
        return Field(name, _SCALARS[kind], kind, default)
    if origin in (list, tuple, Sequence) and items and items[0] in _LISTS:
        container = list if origin is list else tuple
        return Field(name, _LISTS[items[0]], lambda x: container(map(items[0], x)), default)
    if np.ndarray in (kind, origin) or getattr(kind, "__name__", "") == "NDArray":
        return Field(name, _TENSOR, np.asarray, default)
    raise TypeError(
        f"annotate the field '{name}' as int, float, bool, str, a list of one of those, or "
        "numpy.ndarray"
    )


@dataclass(frozen=True)
class Signature:
    inputs: tuple[int, int]  # The fewest and the most.
    fields: list[Field]
    keywords: frozenset[str]  # Those of the reserved ones that it takes.

    @staticmethod
    def of(function: Callable[..., Any]) -> "Signature":
        fewest = most = 0
        fields, keywords = [], []
        names = getattr(inspect.unwrap(function), "__globals__", {})

        for each in inspect.signature(function).parameters.values():
            if each.kind is each.KEYWORD_ONLY and each.name in _RESERVED:
                keywords.append(each.name)
            elif each.kind is each.KEYWORD_ONLY:
                fields.append(_field_of(each, names))
            elif each.kind is each.VAR_POSITIONAL:
                most = UNBOUNDED
            elif each.kind is each.VAR_KEYWORD:
                raise TypeError(f"name each field in place of **{each.name}")
            elif each.default is _EMPTY or each.default is None:
                fewest += each.default is _EMPTY
                most += 1
            else:
                raise TypeError(
                    f"'{each.name}' is an input, so its default can only be None. To make it a "
                    "field, put a * before it"
                )
        return Signature((fewest, most), fields, frozenset(keywords))


def with_wanted_fields(rule: Callable[..., Any]) -> Callable[[Sequence[Any], dict[str, Any]], Any]:
    """A rule takes the inputs, and only those of the fields that it names."""
    parameters = inspect.signature(rule).parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())

    def call(inputs: Sequence[Any], fields: dict[str, Any]) -> Any:
        return rule(*inputs, **{k: v for k, v in fields.items() if takes_all or k in parameters})

    return call
