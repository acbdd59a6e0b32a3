"""ONNX's backend interface, as `onnx.backend.test` expects it. It needs the onnx package."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from mini_infer._errors import Error
from mini_infer._providers import get_available_providers, provider_of
from mini_infer._session import InferenceSession


class MiniInferRep(BackendRep):
    """A prepared model. `session` is its `mini_infer.InferenceSession`."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The inputs are a dict, a list in the model's order, or a sole array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [item.name for item in self.session.get_inputs()]
            if len(values) != len(names):
                raise Error(f"the model has {len(names)} input(s), but {len(values)} were given")
            inputs = dict(zip(names, values, strict=True))

        outputs = namedtupledict("Outputs", [item.name for item in self.session.get_outputs()])
        return outputs(*self.session.run(None, inputs))


class MiniInferBackend(Backend):
    """The backend. Its methods are also functions of this module."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> MiniInferRep:
        """The device is "CPU", "CUDA" or "CUDA:N". Keywords are the config's keys."""
        return MiniInferRep(InferenceSession(model.SerializeToString(), device=device, **kwargs))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs the node at the newest opset, or else at the keyword `opset_version`."""
        names = [name for name in node.input if name]
        feed = dict(zip(names, map(np.asarray, inputs), strict=True))
        declared = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in feed.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]

        newest = 1 if node.domain else onnx.defs.onnx_opset_version()
        opset = onnx.helper.make_opsetid(node.domain, kwargs.pop("opset_version", newest))
        graph = onnx.helper.make_graph([node], node.op_type, declared, outputs)
        model = onnx.helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feed)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether "CPU" or "CUDA" works on this machine."""
        return device == "CPU" or provider_of(device) in get_available_providers()


is_compatible = MiniInferBackend.is_compatible
prepare = MiniInferBackend.prepare
run = run_model = MiniInferBackend.run_model
run_node = MiniInferBackend.run_node
supports_device = MiniInferBackend.supports_device
