"""Inference by the Open Inference Protocol (KServe v2), with Triton's binary tensors."""

from typing import Annotated, Any

from numpy.typing import NDArray
from pydantic import Field
from starlette.responses import Response

from mini_infer import _core
from mini_infer._errors import Error
from mini_infer._values import Value, from_numpy, to_numpy
from mini_infer.server import _wire_tensors as wire
from mini_infer.server._call import Call, Endpoint, Schema
from mini_infer.server._metadata_endpoints import MODEL_PATHS, VERSION, TensorMetadata, name_in_path
from mini_infer.server._responses import Refusal, check_limit, dumps, json_response
from mini_infer.server._served import ServedModel
from mini_infer.tasks._model import Feed

_JSON_LENGTH = "inference-header-content-length"
_BYTES = "application/octet-stream"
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


class Output(TensorMetadata):
    data: list[Any] | None = None
    parameters: dict[str, int | str] | None = None


class InferenceResponse(Schema):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[Output]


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

        # As Python's numbers it is many times larger, and the run may be far off.
        given.data = None
    return feed


def _describe_output(name: str, value: Value) -> tuple[dict[str, Any], NDArray[Any]]:
    """A map, such as a classifier's probabilities, is sent as its values."""
    output: dict[str, Any] = {"name": name}
    if isinstance(value, _core.Container) and value.is_map:
        keys, value = value.items
        output["parameters"] = {"keys": dumps(wire.to_json(to_numpy(keys))).decode()}
    if not isinstance(value, _core.Tensor) or value.dtype not in wire.DATATYPES.values():
        raise Error(f"the protocol cannot carry output '{name}': ask only for the others")

    output |= {"datatype": wire.datatype_of(value.dtype), "shape": value.shape}
    return output, to_numpy(value)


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
    return Response(b"".join([text, *tails]), 200, headers, _BYTES)


async def infer(call: Call) -> Response:
    """Runs the model on tensors, which come in the JSON or as binary data after it."""
    served = call.admit(name_in_path(call))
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
    head = {"model_name": served.name, "model_version": VERSION}
    if request.id is not None:
        head["id"] = request.id
    return _write_outputs(call, head, is_binary, values)


ENDPOINTS = [
    Endpoint(
        "POST",
        f"{model}/infer",
        infer,
        InferenceResponse,
        InferenceRequest,
        takes_bytes=True,
        other_answer=_BYTES,
    )
    for model in MODEL_PATHS
]
