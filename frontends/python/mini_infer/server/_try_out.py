"""A first request, made up, which shows whether a model that has loaded also answers."""

import struct
import threading
import zlib
from typing import Any

import numpy as np

from mini_infer._errors import Error
from mini_infer._options import RunOptions
from mini_infer._types import numpy_type
from mini_infer.tasks._images import ImageModel
from mini_infer.tasks._model import TaskModel
from mini_infer.tasks._reranker import Reranker
from mini_infer.tasks._texts import TextModel

_PATIENCE_SECONDS = 20  # Made-up inputs may keep a loop from ever ending.
_MOST_ELEMENTS = 1 << 24


def _black_png(side: int = 256) -> bytes:
    def chunk(content: bytes) -> bytes:
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    head = chunk(b"IHDR" + struct.pack(">IIB4x", side, side, 8))
    rows = chunk(b"IDAT" + zlib.compress(bytes(side * (side + 1))))
    return b"\x89PNG\r\n\x1a\n" + head + rows + chunk(b"IEND")


def _run_on(task: TaskModel, number: int, length: int, options: RunOptions) -> None:
    feed = {}
    for info in task.model.engine.inputs:
        shape = [
            size if isinstance(size, int) else length if axis else 1
            for axis, size in enumerate(info.shape)
        ]
        if np.prod(shape, dtype=float) > _MOST_ELEMENTS:
            raise Error(f"input '{info.name}' is too large to be made up")
        if not info.has_default:
            value = str(number) if info.dtype == "string" else number
            feed[info.name] = np.full(shape, value, numpy_type(info.dtype))
    task.model.execute(None, task.model.convert(feed), options)


def _try_tensors(task: TaskModel) -> None:
    options = RunOptions()
    alarm = threading.Timer(_PATIENCE_SECONDS, setattr, (options, "terminate", True))
    alarm.start()
    try:
        for number, length in [(1, 1), (0, 1), (1, 64)]:
            try:
                return _run_on(task, number, length, options)
            except Error as error:
                problem = str(error)
        raise Error(problem)
    finally:
        alarm.cancel()


def try_out(task: Any) -> str:
    """Raises for a model of text, since any text is valid. Another may have needs that cannot be
    guessed, so its failure is only returned.
    """
    if isinstance(task, TextModel):
        task.compute(task.tokenize([("a", "b") if isinstance(task, Reranker) else "a"]))
    elif not isinstance(task, TaskModel):
        task.generate("a", max_new_tokens=1)
    else:
        try:
            if isinstance(task, ImageModel):
                task.examine(_black_png())
            else:
                _try_tensors(task)
        except Error as error:
            return str(error)
    return ""
