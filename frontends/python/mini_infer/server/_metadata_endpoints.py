"""What the Open Inference Protocol tells about the server and its models, with Triton's configs."""

from typing import Any

from starlette.responses import Response

from mini_infer import _core
from mini_infer.server import _wire_tensors as wire
from mini_infer.server._call import Call, Endpoint, Schema
from mini_infer.server._responses import Refusal, as_text, json_response
from mini_infer.server._served import ServedModel

MODEL_PATHS = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")
VERSION = "1"  # A model that is loaded again takes the place of the old one.

_JSON = "application/json"


class TensorMetadata(Schema):
    name: str
    datatype: str
    shape: list[int]


class ServerMetadata(Schema):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(Schema):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


def name_in_path(call: Call) -> str:
    given = call.request.path_params
    if given.get("version", VERSION) != VERSION:
        raise Refusal(404, f"a model has only the version {VERSION}")
    return str(given["name"])


def _described(served: ServedModel) -> dict[str, list[dict[str, Any]]]:
    def describe(info: _core.TensorInfo) -> dict[str, Any]:
        shape = [size if isinstance(size, int) else -1 for size in info.shape]
        return {"name": info.name, "datatype": wire.datatype_of(info.dtype), "shape": shape}

    if not served.queue:
        return {"inputs": [], "outputs": []}
    engine = served.task.model.engine
    return {
        "inputs": [describe(info) for info in engine.inputs if not info.has_default],
        "outputs": [describe(info) for info in engine.outputs],
    }


async def server_metadata(call: Call) -> Response:
    """The server's name, version and extensions."""
    extensions = ["binary_tensor_data", "model_configuration"]
    return json_response({"name": "mini-infer", "version": _core.version, "extensions": extensions})


async def live(call: Call) -> Response:
    """Answers while the server runs."""
    return json_response({"live": True})


async def ready(call: Call) -> Response:
    """Succeeds while a model is served."""
    is_ready = bool(call.service.repository.models)
    return json_response({"ready": is_ready}, 200 if is_ready else 503)


async def model_ready(call: Call) -> Response:
    """Succeeds if this model is served."""
    return json_response({"name": call.find(name_in_path(call)).name, "ready": True})


async def model_metadata(call: Call) -> Response:
    """The model's inputs and outputs. A size that varies is -1."""
    served = call.find(name_in_path(call))
    head = {"name": served.name, "versions": [VERSION], "platform": "onnx_onnxv1"}
    return json_response(head | _described(served))


async def model_config(call: Call) -> Response:
    """The model's config in Triton's form, with its own settings and the rules for batching."""
    served = call.find(name_in_path(call))

    # The shapes include the batch's axis, which Triton says by a max_batch_size of 0.
    config: dict[str, Any] = {"name": served.name, "backend": "mini-infer", "max_batch_size": 0}
    for key, tensors in _described(served).items():
        config[key.removesuffix("s")] = [
            {
                "name": tensor["name"],
                "data_type": "TYPE_" + tensor["datatype"].replace("BYTES", "STRING"),
                "dims": tensor["shape"],
            }
            for tensor in tensors
        ]

    if served.queue:
        rules = served.queue.batcher.rules
        config["batching"] = {
            "rows": rules.joins_rows,
            "padding": bool(rules.mask),
            "reason": rules.reason,
        }
    return json_response(config | {"settings": served.settings})


async def repository_index(call: Call) -> Response:
    """Every config, and whether it is served."""
    return json_response(
        [
            {
                "name": as_text(entry.name),
                "version": VERSION,
                "state": "READY" if entry.served else "UNAVAILABLE",
            }
            for entry in call.service.repository.entries.values()
        ]
    )


ENDPOINTS = [
    Endpoint("GET", "/v2", server_metadata, ServerMetadata),
    Endpoint("GET", "/v2/health/live", live, _JSON),
    Endpoint("GET", "/v2/health/ready", ready, _JSON),
    Endpoint("POST", "/v2/repository/index", repository_index, _JSON),
]
for model in MODEL_PATHS:
    ENDPOINTS += [
        Endpoint("GET", model, model_metadata, ModelMetadata),
        Endpoint("GET", f"{model}/ready", model_ready, _JSON),
        Endpoint("GET", f"{model}/config", model_config, _JSON),
    ]
