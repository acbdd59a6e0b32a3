"""What ONNX Runtime has in its extension module."""

# ruff: noqa: F401

from mini_infer import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    ModelMetadata,
    NodeArg,
    OrtDevice,
    OrtValue,
    RunOptions,
    SessionOptions,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_seed,
)
from mini_infer import IOBinding as SessionIOBinding
from mini_infer._errors import (
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    RuntimeException,
)
from mini_infer._errors import Unsupported as NotImplemented
from mini_infer._options import OrtExecutionProviderDevicePolicy
from mini_infer._providers import (
    OrtEpDevice,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    get_ep_devices,
)

from ._accepted import *  # noqa: F403
from ._refused import *  # noqa: F403
from .onnxruntime_inference_collection import InferenceSession


# Libraries name these in their handlers. Nothing here raises them.
class EngineError(Fail): ...


class ModelLoaded(Fail): ...


class NoModel(Fail): ...


class NotFound(Fail): ...
