"""ONNX Runtime on the CPU, for the benchmarks that run it in their own process."""

from pathlib import Path
from typing import Any

import onnxruntime


def open_peer(model: Path | bytes, threads: int = 0, optimize: bool = True) -> Any:
    """Without a number of threads, it takes its own default."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
