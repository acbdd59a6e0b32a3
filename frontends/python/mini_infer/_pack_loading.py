"""Runs NAME.pack.py when the engine asks for it, and collects what its decorators define."""

import hashlib
import os
import sys
import traceback
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from mini_infer import _core
from mini_infer._errors import StatusCode
from mini_infer._pack_builder import Example, Rewrite
from mini_infer._pack_operator import Operator, register_operators

Definition = Operator | Rewrite | Example

# What a function raises for inputs that do not suit it. `check` then tries others.
_BAD_INPUT = (ArithmeticError, AssertionError, LookupError, TypeError, ValueError)


@dataclass
class _Pack:
    build: str = ""
    version: str = ""
    definitions: dict[object, Definition] = field(default_factory=dict)


_program = _Pack()
_files: dict[Path, _Pack] = {}
_being_loaded: ContextVar[tuple[tuple[Path, _Pack], ...]] = ContextVar("packs", default=())


def define(key: object, definition: Definition) -> None:
    """It replaces an earlier one of the same key, as when a notebook's cell runs again."""
    if loading := _being_loaded.get():
        loading[-1][1].definitions[key] = definition
    else:
        _program.definitions[key] = definition
        _core.announce_program_pack()


def _run_file(path: Path) -> _Pack:
    """Once for each version of its text. Sessions that exist keep the functions that they have."""
    source = path.read_bytes()
    pack = _Pack(build=hashlib.sha256(source).hexdigest()[:32])
    if path in _files and _files[path].build == pack.build:
        return _files[path]
    if any(path == outer for outer, _ in _being_loaded.get()):
        raise _core.Refusal(StatusCode.INVALID_ARGUMENT, b"it is still being loaded")

    # Dataclasses, pickle and Triton look a function's module up by its name.
    module = ModuleType(f"mini_infer_pack_{pack.build}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module

    token = _being_loaded.set((*_being_loaded.get(), (path, pack)))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    finally:
        _being_loaded.reset(token)

    pack.version = str(getattr(module, "__version__", ""))
    _files[path] = pack
    return pack


def _load(path: bytes, registrar: _core.Registrar) -> tuple[str, str]:
    pack = _run_file(Path(os.fsdecode(path))) if path else _program
    definitions = list(pack.definitions.values())

    register_operators([each for each in definitions if isinstance(each, Operator)], registrar)
    for each in definitions:
        name = getattr(each.function, "__name__", "unnamed")
        if isinstance(each, Rewrite):
            registrar.add_rewrite(
                name, each.domain, each.op_type, each.phase, each.device, each.apply
            )
        elif isinstance(each, Example):
            registrar.add_example(name, each.build)
    return pack.version, pack.build


def _explain(error: BaseException) -> tuple[int, bytes]:
    """An exception as a status and a message, with the traceback of the pack's own frames."""
    if isinstance(error, _core.Refusal):
        status, message = error.args
        return status, message

    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()

    # Their arrays point into memory that the engine is about to reuse.
    traceback.clear_frames(error.__traceback__)

    if not isinstance(error, Exception):
        status = StatusCode.CANCELLED
    elif isinstance(error, MemoryError):
        status = StatusCode.OUT_OF_MEMORY
    else:
        status = (
            StatusCode.INVALID_ARGUMENT if isinstance(error, _BAD_INPUT) else StatusCode.RUNTIME
        )
    return status, text.encode(errors="backslashreplace")


_core.install_pack_loader(_load, _explain)
os.register_at_fork(before=_core.hold_back_planning, after_in_parent=_core.let_planning_through)
