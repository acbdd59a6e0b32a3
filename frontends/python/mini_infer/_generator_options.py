"""From the keywords of `generate` to the engine's options."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from mini_infer import _core
from mini_infer._errors import WrongType


def _real(value: Any) -> float:
    if isinstance(value, str | bytes):
        raise TypeError
    return float(value)


def _seed(value: Any) -> int:
    return operator.index(value) % 2**64


_NUMBERS: dict[str, Callable[[Any], float]] = {
    "max_new_tokens": operator.index,
    "min_new_tokens": operator.index,
    "temperature": _real,
    "top_k": operator.index,
    "top_p": _real,
    "repetition_penalty": _real,
    "seed": _seed,
}

NAMES = [*_NUMBERS, "stop"]


def _stops(options: Mapping[str, Any]) -> list[Any]:
    stop = options.get("stop")
    if stop is None:
        return []
    return list(stop) if isinstance(stop, list | tuple | set) else [stop]


def stop_texts(options: Mapping[str, Any]) -> list[str]:
    return [stop for stop in _stops(options) if isinstance(stop, str) and stop]


def engine_options(engine: _core.Generator, given: Mapping[str, Any]) -> _core.GenerationOptions:
    """The model's own defaults, and over them what is given."""
    options = engine.defaults()
    for name, value in given.items():
        if name not in NAMES:
            raise WrongType(f"there is no option '{name}' (there are {', '.join(NAMES)})")
        try:
            if name == "stop":
                ids = [operator.index(stop) for stop in _stops(given) if not isinstance(stop, str)]
                options.stop_tokens += ids
            elif value is not None:
                setattr(options, name, _NUMBERS[name](value))
        except (TypeError, OverflowError):
            raise WrongType(f"{name} cannot be {value!r:.80}") from None
    return options
