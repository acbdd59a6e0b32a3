"""Answers and refusals, in the forms that the two protocols have."""

import logging
import re
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from http import HTTPStatus

import orjson
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from mini_infer._errors import Error, StatusCode

_LONGEST_MESSAGE = 2000  # It may quote what the client sent.

# A Python pack's traceback has the server's paths and lines of its source.
_FRAMES = re.compile(r"(?:Exception Group )?Traceback \(most recent call last\):\n(?: .*\n)*")

log = logging.getLogger("mini_infer.server")

_STATUS_OF_CODE = {
    StatusCode.INVALID_ARGUMENT: HTTPStatus.BAD_REQUEST,
    StatusCode.NOT_IMPLEMENTED: HTTPStatus.BAD_REQUEST,
    StatusCode.OUT_OF_MEMORY: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    StatusCode.RUNTIME: HTTPStatus.UNPROCESSABLE_ENTITY,  # The model has failed on this input.
    StatusCode.CANCELLED: HTTPStatus.SERVICE_UNAVAILABLE,
}


def dumps(value: object) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def as_text(text: object) -> str:
    """A file's name, which a message may quote, need not be UTF-8."""
    return str(text).encode(errors="backslashreplace").decode()


def json_response(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(dumps(value), status, headers, "application/json")


class Refusal(Exception):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(as_text(message)[:_LONGEST_MESSAGE])
        self.status = HTTPStatus(status)
        self.headers = headers

    @classmethod
    def of(cls, error: Error) -> "Refusal":
        message, tracebacks = _FRAMES.subn("", str(error))
        if tracebacks:
            log.warning("%s", error)
        return cls(_STATUS_OF_CODE.get(error.code, HTTPStatus.INTERNAL_SERVER_ERROR), message)

    def for_openai(self) -> dict[str, object]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        code = self.status.phrase.lower().replace(" ", "_")
        return {"error": {"message": str(self), "type": kind, "param": None, "code": code}}

    def response(self, path: str) -> Response:
        body = self.for_openai() if path.startswith("/v1/") else {"error": str(self)}
        return json_response(body, self.status, self.headers)


def check_limit(name: str, limit: int, amount: int, what: str) -> None:
    if amount > limit:
        flag = f"--max-{name.replace('_', '-')}"
        raise Refusal(413, f"{what}: {amount} is above the limit of {limit} ({flag})")


def busy(reason: str) -> Refusal:
    return Refusal(429, f"{reason}: try again later", {"retry-after": "1"})


class EventStream(Response):
    """Server-sent events. Unlike Starlette's, it closes its source as soon as it is cancelled."""

    def __init__(self, events: AsyncGenerator[object, None]) -> None:
        self.status_code = 200
        self.raw_headers = [
            (b"content-type", b"text/event-stream"),
            (b"cache-control", b"no-cache"),
        ]
        self._events = events

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(data: bytes, is_last: bool = False) -> None:
            body = b"data: %b\n\n" % data
            await send({"type": "http.response.body", "body": body, "more_body": not is_last})

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        try:
            async with aclosing(self._events) as events:
                async for event in events:
                    await write(dumps(event))
        except Error as error:
            await write(dumps(Refusal.of(error).for_openai()))
        await write(b"[DONE]", is_last=True)
