"""A session's runs as a Chrome trace, with the events and fields that ONNX Runtime's tools read."""

import json
import os
import threading
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from mini_infer import _core
from mini_infer._providers import provider_of
from mini_infer._types import tensor_type

# A session that is profiled for days must not fill the memory.
_MOST_EVENTS = 1_000_000


def _typed_shapes(tensors: list[_core.TensorInfo], shapes: list[list[int]]) -> list[object]:
    names = [tensor_type(tensor.dtype).removeprefix("tensor(")[:-1] for tensor in tensors]
    return [{name: shape} for name, shape in zip(names, shapes, strict=False)]


class Profile:
    """Any thread may add to it. Times are in microseconds from its start."""

    def __init__(self, prefix: str) -> None:
        stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f")
        self.start_time_ns = time.time_ns()
        self.has_ended = False
        self._name = f"{prefix}_{stamp}.json"
        self._path = Path(self._name).absolute()
        self._start = time.perf_counter()
        self._events: list[dict[str, Any]] = []

    def now(self) -> float:
        return (time.perf_counter() - self._start) * 1e6

    def add_span(self, name: str, start: float) -> None:
        self._add("Session", name, start, self.now() - start, {})

    def add_steps(self, run: _core.RunExtras, start: float) -> None:
        """Only their lengths are measured, so they are laid end to end."""
        timings = zip(run.steps, run.step_seconds, run.step_shapes, strict=True)
        for index, (step, seconds, shapes) in enumerate(timings):
            inputs = step.inputs
            details = {
                "op_name": step.op.rpartition("::")[2],
                "provider": provider_of(step.device),
                "node_index": str(index),
                "input_type_shape": _typed_shapes(inputs, shapes),
                "output_type_shape": _typed_shapes(step.outputs, shapes[len(inputs) :]),
                "pack": step.pack,
                "nodes": step.source_nodes,
            }
            name = next(filter(None, step.source_nodes), f"{step.op}_{index}")
            self._add("Node", f"{name}_kernel_time", start, seconds * 1e6, details)
            start += seconds * 1e6

    def end(self) -> str:
        """Writes the file and returns its name, or "" if that has been done."""
        if self.has_ended:
            return ""
        self.has_ended = True
        lines = ",\n".join(map(json.dumps, list(self._events)))
        self._path.write_text(f"[\n{lines}\n]\n")
        self._events.clear()
        return self._name

    def _add(
        self, category: str, name: str, start: float, length: float, details: dict[str, Any]
    ) -> None:
        if len(self._events) < _MOST_EVENTS:
            place = {"pid": os.getpid(), "tid": threading.get_native_id()}
            span = {"ph": "X", "ts": round(start), "dur": round(length)}
            self._events.append({"cat": category, "name": name, **place, **span, "args": details})
