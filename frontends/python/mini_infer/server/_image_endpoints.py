"""Classes and boxes for a picture, which is the request's whole body."""

import asyncio
import dataclasses
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from starlette.responses import Response

from mini_infer.server._call import Call, Endpoint, Schema
from mini_infer.server._responses import Refusal, json_response
from mini_infer.tasks._images import Detector

# A small file may hold a huge picture, so only a few are decoded at a time.
_decoders = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 8), "decoder")


class Prediction(Schema):
    index: int
    label: str
    score: float


class Box(Prediction):
    box: tuple[float, float, float, float]


class Classes(Schema):
    model: str
    top: list[Prediction]


class Boxes(Schema):
    model: str
    boxes: list[Box]


async def _examine(call: Call, task: str) -> list[Any]:
    if (name := call.request.query_params.get("model")) is None:
        raise Refusal(400, f"name the model, as in /v1/{task}?model=NAME")
    served = call.admit(name, task)
    assert served.queue

    loop = asyncio.get_running_loop()
    async with served.decoded_pictures:
        feed, placement = await loop.run_in_executor(
            _decoders, served.task.make_feed, bytes(call.body)
        )
        outputs = await served.queue.run(served.task.output_names, feed)
    findings: list[Any] = served.task.read_outputs(outputs, placement)
    return findings


async def classify(call: Call) -> Response:
    """The best classes of a PNG, JPEG or WebP file."""
    top = await _examine(call, "classify")
    return json_response({"model": call.model_name, "top": list(map(dataclasses.asdict, top))})


async def detect(call: Call) -> Response:
    """The boxes in a PNG, JPEG or WebP file. With `Accept: image/jpeg`, they are drawn on it."""
    boxes = await _examine(call, "detect")
    if call.request.headers.get("accept") == "image/jpeg":
        loop = asyncio.get_running_loop()
        drawn = await loop.run_in_executor(_decoders, Detector.draw, bytes(call.body), boxes)
        return Response(drawn, media_type="image/jpeg")
    return json_response({"model": call.model_name, "boxes": list(map(dataclasses.asdict, boxes))})


ENDPOINTS = [
    Endpoint("POST", "/v1/classify", classify, Classes, takes_bytes=True, query=("model",)),
    Endpoint(
        "POST",
        "/v1/detect",
        detect,
        Boxes,
        takes_bytes=True,
        other_answer="image/jpeg",
        query=("model",),
    ),
]
