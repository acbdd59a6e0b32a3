"""Who may call the server, and how much a call may ask for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


def _limit(default: int, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Limits:
    """How much a request may ask for. Each is the command's flag `--max-…` of that name.

    Beyond `queue` the answer is 429, and beyond any other 413.
    """

    body_bytes: int = _limit(64 << 20, "Bytes in a request")
    json_bytes: int = _limit(16 << 20, "Bytes of JSON in a request")
    output_bytes: int = _limit(256 << 20, "Bytes of tensors in an answer; an eighth of it as JSON")
    pixels: int = _limit(1 << 26, "Pixels in an image")
    texts: int = _limit(2048, "Texts in a request")
    characters: int = _limit(1 << 20, "Characters in all of a request's texts")
    new_tokens: int = _limit(8192, "Tokens to generate for a request")
    queue: int = _limit(256, "Requests that one model has accepted and not yet answered")


@dataclass(frozen=True)
class Access:
    """Who may call the server.

    With an `api_key`, callers must send it. Without one, they must address the server by its
    address, as localhost, by the machine's name, or by one of `host_names`.
    """

    api_key: str | None = field(default=None, repr=False)
    host_names: Sequence[str] = ()
