from enum import IntEnum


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
        super().__init__(message)
        self.code = StatusCode(code)
