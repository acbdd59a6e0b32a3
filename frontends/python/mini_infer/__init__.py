"""Runs ONNX models, with ONNX Runtime's interface.

session = mini_infer.InferenceSession("model.onnx", device="cpu", threads=2)
outputs = session.run(None, {"input": array})
"""

from mini_infer._core import ModelMetadata, Tensor
from mini_infer._core import version as __version__
from mini_infer._errors import Error, StatusCode
from mini_infer._options import (
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
)
from mini_infer._providers import get_available_providers
from mini_infer._session import InferenceSession
from mini_infer._state import State
from mini_infer._values import NodeArg

__all__ = [
    "Error",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "State",
    "StatusCode",
    "Tensor",
    "__version__",
    "get_available_providers",
    "set_default_logger_severity",
]
