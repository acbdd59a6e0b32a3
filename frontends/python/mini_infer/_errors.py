import re
from enum import IntEnum

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class StatusCode(IntEnum):
    """The values of the ABI's mi_status."""

    INVALID_ARGUMENT = 1
    OUT_OF_MEMORY = 2
    NOT_IMPLEMENTED = 3
    RUNTIME = 4
    BACKEND = 5
    CANCELLED = 6
    UNKNOWN = 7


class Error(RuntimeError):
    """Any failure of the engine. The message names the cause, and `code` its kind."""

    def __init__(self, message: str, code: int = StatusCode.INVALID_ARGUMENT) -> None:
        # It may quote a model's names, and a traceback shows it on a terminal.
        super().__init__(_CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", message))
        self.code = StatusCode(code)
