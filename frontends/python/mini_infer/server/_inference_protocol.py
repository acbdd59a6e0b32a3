"""The Open Inference Protocol (KServe v2), with Triton's extensions for binary data and configs."""

from typing import Annotated, Any

from numpy.typing import NDArray
from pydantic import Field
from starlette.responses import Response

from mini_infer import _core
from mini_infer._errors import Error
from mini_infer._values import Value, from_numpy, to_numpy
from mini_infer.server import _wire_tensors as wire
from mini_infer.server._call import Call, Endpoint, Schema
from mini_infer.server._responses import Refusal, as_text, check_limit, dumps, json_response
from mini_infer.server._served import ServedModel
from mini_infer.tasks._model import Feed

_JSON_LENGTH = "inference-header-content-length"
_VERSION = "1"  # A model that is loaded again takes the place of the old one.
_MOST_TENSORS = 1024

Size = Annotated[int, Field(ge=0, le=2**62)]


class InputParameters(Schema):
    binary_data_size: Size | None = None
    shared_memory_region: None = None


class Input(Schema):
    name: str
    datatype: str = Field(json_schema_extra={"enum": list(wire.DATATYPES)})
    shape: list[Size] = Field(max_length=16, fail_fast=True)
    data: list[Any] | None = None
    parameters: InputParameters = InputParameters()


class OutputParameters(Schema):
    binary_data: bool | None = None
    classification: int = Field(default=0, ge=0, le=0)
    shared_memory_region: None = None


class RequestedOutput(Schema):
    name: str
    parameters: OutputParameters = OutputParameters()


class RequestParameters(Schema):
    binary_data_output: bool = False
    sequence_id: None = None


class InferenceRequest(Schema):
    id: str | None = Field(None, max_length=1024)
    inputs: list[Input] = Field(max_length=_MOST_TENSORS, fail_fast=True)
    outputs: list[RequestedOutput] | None = Field(None, max_length=_MOST_TENSORS)
    parameters: RequestParameters = RequestParameters()


class TensorMetadata(Schema):
    name: str
    datatype: str
    shape: list[int]


class Output(TensorMetadata):
    data: list[Any] | None = None
    parameters: dict[str, int | str] | None = None


class InferenceResponse(Schema):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[Output]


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


def _name_in_path(call: Call) -> str:
    given = call.request.path_params
    if given.get("version", _VERSION) != _VERSION:
        raise Refusal(404, f"a model has only the version {_VERSION}")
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
    return json_response({"name": call.find(_name_in_path(call)).name, "ready": True})


async def model_metadata(call: Call) -> Response:
    """The model's inputs and outputs. A size that varies is -1."""
    served = call.find(_name_in_path(call))
    head = {"name": served.name, "versions": [_VERSION], "platform": "onnx_onnxv1"}
    return json_response(head | _described(served))


async def model_config(call: Call) -> Response:
    """The model's config in Triton's form, with its own settings and the rules for batching."""
    served = call.find(_name_in_path(call))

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
                "version": _VERSION,
                "state": "READY" if entry.served else "UNAVAILABLE",
            }
            for entry in call.service.repository.entries.values()
        ]
    )


def _json_length(call: Call) -> int:
    text = call.request.headers.get(_JSON_LENGTH, str(len(call.body)))
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= len(call.body)):
        raise Refusal(400, f"{_JSON_LENGTH} must be a number, of at most the body's length")
    return int(text)


def _read_input(given: Input, raw: memoryview, served: ServedModel) -> _core.Tensor:
    inputs = served.task.model.inputs
    if (info := inputs.get(given.name)) is None:
        raise Error(f"the model has only: {', '.join(inputs)}")
    if wire.DATATYPES.get(given.datatype) != info.dtype:
        raise Error(f"is {given.datatype}, and the model takes {wire.datatype_of(info.dtype)}")
    if (given.data is None) == (given.parameters.binary_data_size is None):
        raise Error("needs either `data` or the parameter binary_data_size")

    if given.data is None:
        return from_numpy(wire.from_bytes(raw, info.dtype, given.shape))
    return from_numpy(wire.from_json(given.data, info.dtype, given.shape))


def _read_inputs(inputs: list[Input], rest: memoryview, served: ServedModel) -> Feed:
    announced = sum(given.parameters.binary_data_size or 0 for given in inputs)
    if announced != len(rest):
        raise Error(f"the inputs announce {announced} bytes, and {len(rest)} follow the JSON")
    if len({given.name for given in inputs}) != len(inputs):
        raise Error("an input is given twice")

    feed = []
    for given in inputs:
        size = given.parameters.binary_data_size or 0
        try:
            feed.append((given.name, _read_input(given, rest[:size], served)))
        except Error as error:
            raise Error(f"input '{given.name}': {error}", error.code) from None
        rest = rest[size:]
        given.data = (
            None  # As Python's numbers it is many times larger, and the run may be far off.
        )
    return feed


def _describe_output(name: str, value: Value) -> tuple[dict[str, Any], NDArray[Any]]:
    """A map, such as a classifier's probabilities, is sent as its values."""
    output: dict[str, Any] = {"name": name}
    if isinstance(value, _core.Container) and value.is_map:
        keys, value = value.items
        output["parameters"] = {"keys": dumps(wire.to_json(to_numpy(keys))).decode()}
    if not isinstance(value, _core.Tensor) or value.dtype not in wire.DATATYPES.values():
        raise Error(f"the protocol cannot carry output '{name}': ask only for the others")
    return output | {"datatype": wire.datatype_of(value.dtype), "shape": value.shape}, to_numpy(
        value
    )


def _write_outputs(
    call: Call, head: dict[str, Any], is_binary: dict[str, bool], values: list[Value]
) -> Response:
    outputs, tails, size = [], [], 0
    for name, value in zip(is_binary, values, strict=True):
        output, array = _describe_output(name, value)
        size += array.nbytes * (1 if is_binary[name] else 8)
        check_limit("output_bytes", call.limits.output_bytes, size, "the answer's bytes")

        if is_binary[name]:
            tails.append(wire.to_bytes(array))
            output.setdefault("parameters", {})["binary_data_size"] = len(tails[-1])
        else:
            output["data"] = wire.to_json(array)
        outputs.append(output)

    if not tails:
        return json_response(head | {"outputs": outputs})
    text = dumps(head | {"outputs": outputs})
    headers = {_JSON_LENGTH: str(len(text))}
    return Response(b"".join([text, *tails]), 200, headers, "application/octet-stream")


async def infer(call: Call) -> Response:
    """Runs the model on tensors, which come in the JSON or as binary data after it."""
    served = call.admit(_name_in_path(call))
    if not served.queue:
        raise Refusal(400, "a language model takes /v1/completions and /v1/chat/completions")

    length = _json_length(call)
    request = call.parse(InferenceRequest, length)
    feed = _read_inputs(request.inputs, memoryview(call.body)[length:], served)

    usually = request.parameters.binary_data_output
    is_binary = {
        output.name: usually
        if output.parameters.binary_data is None
        else output.parameters.binary_data
        for output in request.outputs or ()
    } or dict.fromkeys(served.task.model.outputs, usually)
    served.task.model.check_outputs(list(is_binary))

    values = await served.queue.run(list(is_binary), feed)
    head = {"model_name": served.name, "model_version": _VERSION}
    return _write_outputs(
        call, head if request.id is None else head | {"id": request.id}, is_binary, values
    )


_JSON, _BYTES = "application/json", "application/octet-stream"

ENDPOINTS = [
    Endpoint("GET", "/v2", server_metadata, ServerMetadata),
    Endpoint("GET", "/v2/health/live", live, _JSON),
    Endpoint("GET", "/v2/health/ready", ready, _JSON),
    Endpoint("POST", "/v2/repository/index", repository_index, _JSON),
]
for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
    ENDPOINTS += [
        Endpoint("GET", model, model_metadata, ModelMetadata),
        Endpoint("GET", f"{model}/ready", model_ready, _JSON),
        Endpoint("GET", f"{model}/config", model_config, _JSON),
        Endpoint(
            "POST",
            f"{model}/infer",
            infer,
            InferenceResponse,
            InferenceRequest,
            takes_bytes=True,
            other_answer=_BYTES,
        ),
    ]
