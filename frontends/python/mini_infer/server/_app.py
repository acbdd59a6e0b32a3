"""The ASGI application."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from mini_infer._config import Target
from mini_infer.server import (
    _completions,
    _image_endpoints,
    _inference_protocol,
    _metadata_endpoints,
    _pages,
    _text_endpoints,
)
from mini_infer.server._call import EndpointApp, Service
from mini_infer.server._guard import Guard
from mini_infer.server._metrics import Metrics
from mini_infer.server._openapi import openapi_document
from mini_infer.server._options import Access, Limits
from mini_infer.server._repository import Repository
from mini_infer.server._responses import Refusal

_ENDPOINTS = [
    *_text_endpoints.ENDPOINTS,
    *_completions.ENDPOINTS,
    *_image_endpoints.ENDPOINTS,
    *_metadata_endpoints.ENDPOINTS,
    *_inference_protocol.ENDPOINTS,
    *_pages.ENDPOINTS,
]


async def _refuse(request: Request, error: Exception) -> Response:
    """For a path or a method that no endpoint has, and for a fault of the server's own."""
    if isinstance(error, HTTPException):
        refusal = Refusal(error.status_code, f"{error.detail}: see /docs", error.headers)
    else:
        refusal = Refusal(500, "the server has failed, and its log says why")
    return refusal.response(request.scope["path"].removeprefix(request.scope.get("root_path", "")))


def create_app(
    targets: Sequence[Target],
    *,
    access: Access | None = None,
    limits: Limits | None = None,
    **settings: Any,
) -> Starlette:
    """Loads the models. A target is a config, a model or a folder of configs.

    Other keywords are the configs' keys. Changed files are followed during the app's lifespan.
    """
    access, limits = access or Access(), limits or Limits()
    repository = Repository(targets, settings, limits)
    openapi = openapi_document(_ENDPOINTS, needs_key=bool(access.api_key))
    service = Service(repository, limits, Metrics(repository), openapi)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        watching = asyncio.create_task(repository.watch())
        yield
        watching.cancel()
        await repository.close()

    app = Starlette(
        routes=[
            Route(each.path, EndpointApp(service, each), methods=[each.method])
            for each in _ENDPOINTS
        ],
        middleware=[Middleware(Guard, access)],
        exception_handlers={HTTPException: _refuse, Exception: _refuse},
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False
    app.state.metrics = service.metrics
    return app
