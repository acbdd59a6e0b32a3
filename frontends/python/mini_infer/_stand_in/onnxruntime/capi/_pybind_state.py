"""The name that libraries are meant to use for onnxruntime_pybind11_state."""

from .onnxruntime_inference_collection import *  # noqa: F403
from .onnxruntime_pybind11_state import *  # noqa: F403
