"""One request, from its body to its answer, and the endpoints that take it."""

import asyncio
import time
import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson
import pydantic
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from mini_infer._errors import Error
from mini_infer.server._metrics import Metrics
from mini_infer.server._options import Limits
from mini_infer.server._repository import Repository
from mini_infer.server._responses import Refusal, busy, check_limit
from mini_infer.server._served import ServedModel

_CLIENT_LEFT = 499  # As nginx logs it.
_BODY_SECONDS = 60

# Together, the bodies that the server holds may be as large as so many of the largest. Small ones
# are always let in.
_BODIES_AT_ONCE = 4
_SMALL_BODY = 64 << 10


class Schema(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True, protected_namespaces=(), defer_build=True)


Parsed = TypeVar("Parsed", bound=Schema)


@dataclass
class Service:
    """What all requests share."""

    repository: Repository
    limits: Limits
    metrics: Metrics
    openapi: dict[str, Any]
    held_bytes: int = 0


class Call:
    def __init__(self, service: Service, request: Request) -> None:
        self.service, self.request, self.limits = service, request, service.limits
        self.body = bytearray()
        self.model_name = ""
        self._held_bytes = 0
        self._admitted_to: ServedModel | None = None

    async def read_body(self, limit_name: str) -> None:
        headers = self.request.headers
        limit = getattr(self.limits, limit_name)
        announced = int(headers.get("content-length", 0))
        check_limit(limit_name, limit, announced, "the body's bytes")
        self._hold(announced)

        encoding = headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip", "deflate"):
            raise Refusal(415, "the Content-Encoding must be gzip or deflate")
        inflater = None if encoding == "identity" else zlib.decompressobj(zlib.MAX_WBITS | 32)

        received = 0
        async for piece in self.request.stream():
            received += len(piece)
            try:
                self.body += (
                    inflater.decompress(piece, limit + 1 - len(self.body)) if inflater else piece
                )
            except zlib.error as error:
                raise Refusal(400, f"the body is not {encoding}: {error}") from None
            check_limit(limit_name, limit, max(received, len(self.body)), "the body's bytes")
            self._hold(len(self.body))

    def _hold(self, size: int) -> None:
        if size > max(self._held_bytes, _SMALL_BODY):
            total = self.service.held_bytes + size - self._held_bytes
            if total > _BODIES_AT_ONCE * max(self.limits.body_bytes, self.limits.json_bytes):
                raise busy("the server holds too many large requests")
            self.service.held_bytes, self._held_bytes = total, size

    def parse(self, schema: type[Parsed], size: int | None = None) -> Parsed:
        """The body, or its first bytes, as JSON."""
        text = memoryview(self.body)[:size]
        check_limit("json_bytes", self.limits.json_bytes, len(text), "the bytes of JSON")
        try:
            return schema.model_validate(orjson.loads(text))
        except orjson.JSONDecodeError as error:
            raise Refusal(400, f"the body is not JSON: {error}") from None
        except pydantic.ValidationError as error:
            problems = error.errors(include_url=False, include_input=False)[:3]
            described = (
                f"{'.'.join(map(str, p['loc'])) or 'the body'}: {p['msg']}" for p in problems
            )
            raise Refusal(400, "; ".join(described)) from None

    def find(self, name: str) -> ServedModel:
        """A name is only ever looked up among the models, and never taken for a path."""
        models = self.service.repository.models
        if name not in models:
            raise Refusal(404, f"there is no model '{name}'. There are: {', '.join(models)}")
        self.model_name = name
        return models[name]

    def admit(self, name: str, task: str | None = None) -> ServedModel:
        """Takes a place in the model's queue, and keeps this version loaded until the answer."""
        served = self.find(name)
        if task and served.task_name != task:
            raise Refusal(400, f"the model '{name}' does not have the task {task}")
        if served.requests >= self.limits.queue:
            raise busy(f"the model '{name}' has {served.requests} requests to answer (--max-queue)")
        served.requests += 1
        self._admitted_to = served
        return served

    def count_tokens(self, kind: str, count: int) -> None:
        self.service.metrics.tokens(self.model_name, kind).inc(count)

    def end(self) -> None:
        self.service.held_bytes -= self._held_bytes
        self.body = bytearray()
        if self._admitted_to:
            self._admitted_to.requests -= 1


@dataclass(frozen=True)
class Endpoint:
    """The handler's docstring and the schemas make its entry in the OpenAPI document."""

    method: str
    path: str
    handler: Callable[[Call], Awaitable[Response]]
    answer: type[Schema] | str  # Or else its media type.
    body: type[Schema] | None = None
    takes_bytes: bool = False
    other_answer: str | None = None  # A media type that a request may ask for instead.
    query: tuple[str, ...] = ()

    @property
    def has_body(self) -> bool:
        return self.takes_bytes or self.body is not None


async def _unless_the_client_leaves(receive: Receive, work: Awaitable[int]) -> int:
    working = asyncio.current_task()
    assert working

    async def cancel_on_leaving() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        working.cancel()

    watching = asyncio.create_task(cancel_on_leaving())
    try:
        return await work
    except asyncio.CancelledError:
        if not watching.done() or working.uncancel() > 0:
            raise
        return _CLIENT_LEFT
    finally:
        watching.cancel()


class EndpointApp:
    """An endpoint as an ASGI application."""

    def __init__(self, service: Service, endpoint: Endpoint) -> None:
        self._service, self._endpoint = service, endpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        call = Call(self._service, Request(scope, receive))
        if not self._endpoint.has_body:
            await self._answer(call, send)
            return

        start, status = time.perf_counter(), 500
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                await call.read_body("body_bytes" if self._endpoint.takes_bytes else "json_bytes")
            status = await _unless_the_client_leaves(receive, self._answer(call, send))
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except TimeoutError:
            late = Refusal(408, f"the body took over {_BODY_SECONDS} s", {"connection": "close"})
            status = await _send(late.response(self._endpoint.path), call, send)
        except Refusal as refusal:
            status = await _send(refusal.response(self._endpoint.path), call, send)
        finally:
            call.end()
            name, seconds = self._endpoint.handler.__name__, time.perf_counter() - start
            self._service.metrics.count(call.model_name, name, status, seconds)

    async def _answer(self, call: Call, send: Send) -> int:
        try:
            response = await self._endpoint.handler(call)
        except Refusal as refusal:
            response = refusal.response(self._endpoint.path)
        except Error as error:
            response = Refusal.of(error).response(self._endpoint.path)
        return await _send(response, call, send)


async def _send(response: Response, call: Call, send: Send) -> int:
    await response(call.request.scope, call.request.receive, send)
    return response.status_code
