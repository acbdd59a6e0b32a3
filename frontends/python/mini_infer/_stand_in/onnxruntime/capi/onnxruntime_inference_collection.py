"""The session, and the classes that go with it."""

from typing import Any

import mini_infer
from mini_infer import IOBinding, OrtDevice, OrtValue, SessionOptions
from mini_infer._ort_value import copy_tensors

__all__ = ["IOBinding", "InferenceSession", "OrtDevice", "OrtValue", "Session", "copy_tensors"]

Session = mini_infer.InferenceSession


class InferenceSession(Session):
    """Libraries pass keywords of their own on, and ONNX Runtime ignores them. So none of them may
    be taken for a key of the config. Those that it knows steer only its insides.
    """

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: SessionOptions | None = None,
        providers: Any = None,
        provider_options: Any = None,
        **ignored: object,
    ) -> None:
        listed = [providers] if isinstance(providers, str) else providers
        super().__init__(path_or_bytes, sess_options, listed, provider_options)
