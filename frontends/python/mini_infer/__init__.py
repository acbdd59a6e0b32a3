"""Runs ONNX models, with ONNX Runtime's interface.

```python
session = mini_infer.InferenceSession("model.onnx", device="cpu", threads=2)
outputs = session.run(None, {"input": array})
```

| To | Start at |
| --- | --- |
| Run a model | `InferenceSession` |
| Generate text | `Generator` |
| Write an operator or a fusion | `operator`, `rewrite` |
| Run a program that imports ONNX Runtime | `replace_onnxruntime` |

`mini_infer.tasks`, `mini_infer.server`, `mini_infer.ray` and `mini_infer.backend` must each be
imported by name.
"""

from mini_infer._core import ModelMetadata, Tensor
from mini_infer._core import version as __version__
from mini_infer._errors import Error, StatusCode
from mini_infer._generator import Generator
from mini_infer._generator_streams import TextStream, TokenStream
from mini_infer._io_binding import IOBinding
from mini_infer._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
    set_seed,
)
from mini_infer._ort_value import OrtDevice, OrtValue
from mini_infer._pack_builder import Builder
from mini_infer._pack_dims import Dim, broadcast_shapes, require
from mini_infer._pack_graph import Node, TensorType, Value
from mini_infer._packs import example, operator, rewrite
from mini_infer._providers import get_all_providers, get_available_providers, get_device
from mini_infer._replace import replace_onnxruntime
from mini_infer._session import InferenceSession
from mini_infer._state import State
from mini_infer._values import NodeArg

__all__ = [
    "Builder",
    "Dim",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Generator",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "Node",
    "NodeArg",
    "OrtDevice",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "State",
    "StatusCode",
    "Tensor",
    "TensorType",
    "TextStream",
    "TokenStream",
    "Value",
    "__version__",
    "broadcast_shapes",
    "example",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "operator",
    "replace_onnxruntime",
    "require",
    "rewrite",
    "set_default_logger_severity",
    "set_seed",
]
