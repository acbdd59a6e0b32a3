"""The engine's failures. The subclasses have the names that ONNX Runtime's users catch."""

import re
from enum import IntEnum

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """With its control characters spelt out, but for the ends of lines."""
    return _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


class StatusCode(IntEnum):
    """The kind of a failure, as `Error.code` has it. The values are the ABI's mi_status."""

    INVALID_ARGUMENT = 1
    OUT_OF_MEMORY = 2
    NOT_IMPLEMENTED = 3
    RUNTIME = 4
    BACKEND = 5
    CANCELLED = 6
    UNKNOWN = 7


class Error(RuntimeError):
    """Any failure of the engine. The message names the cause, and `code` its kind.

    As with OSError, making one gives the subclass that suits the code.
    """

    def __new__(cls, message: str, code: int = StatusCode.INVALID_ARGUMENT) -> "Error":
        return super().__new__(_CLASSES.get(code, Fail) if cls is Error else cls)

    def __init__(self, message: str, code: int = StatusCode.INVALID_ARGUMENT) -> None:
        # It may quote a model's names, and a traceback shows it on a terminal.
        super().__init__(printable(message))
        self.code = StatusCode(code)


class Fail(Error):
    """One that has no class of its own, such as a run that was cancelled."""


class InvalidArgument(Error):
    pass


class MissingInput(InvalidArgument, ValueError):
    pass


class WrongType(InvalidArgument, TypeError):
    pass


class NoSuchFile(Error):
    pass


class InvalidProtobuf(Error):
    """The file cannot be read as a model."""


class InvalidGraph(Error):
    """The model can be read, but not planned."""


class Unsupported(Error):
    """ONNX Runtime calls it NotImplemented."""


class RuntimeException(Error):
    pass


class EPFail(Error):
    """The device has failed."""


_CLASSES: dict[int, type[Error]] = {
    StatusCode.INVALID_ARGUMENT: InvalidArgument,
    StatusCode.OUT_OF_MEMORY: RuntimeException,
    StatusCode.NOT_IMPLEMENTED: Unsupported,
    StatusCode.RUNTIME: RuntimeException,
    StatusCode.BACKEND: EPFail,
}


def unsupported(name: str, reason: str) -> Error:
    """For a part of ONNX Runtime's interface that cannot be honoured."""
    return Error(f"Mini-Infer does not support {name}: {reason}", StatusCode.NOT_IMPLEMENTED)


def not_ours(parameter: str, expected: type, given: object) -> WrongType:
    """It names the module too, because ONNX Runtime's own classes have the same names."""
    kind = f"{type(given).__module__}.{type(given).__name__}".removeprefix("builtins.")
    return WrongType(f"{parameter} must be a mini_infer.{expected.__name__}, not {kind}")
