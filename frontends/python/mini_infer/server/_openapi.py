"""The OpenAPI document, made from the endpoints and their schemas."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic.json_schema import models_json_schema

from mini_infer import _core
from mini_infer.server._call import Endpoint, Schema


class InferenceError(Schema):
    error: str


class OpenAiErrorDetail(Schema):
    message: str
    type: str
    param: None
    code: str


class OpenAiError(Schema):
    error: OpenAiErrorDetail


def _content(kind: type[Schema] | str | None) -> dict[str, Any]:
    if kind is None or isinstance(kind, str):
        return {kind: {}} if kind else {}
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{kind.__name__}"}}}


def _operation(endpoint: Endpoint) -> dict[str, Any]:
    places = dict.fromkeys(re.findall(r"{(\w+)}", endpoint.path), "path")
    places |= dict.fromkeys(endpoint.query, "query")
    error = OpenAiError if endpoint.path.startswith("/v1/") else InferenceError

    operation: dict[str, Any] = {
        "summary": endpoint.handler.__doc__,
        "parameters": [
            {"name": name, "in": place, "required": True, "schema": {"type": "string"}}
            for name, place in places.items()
        ],
        "responses": {
            "200": {
                "description": "The answer",
                "content": _content(endpoint.answer) | _content(endpoint.other_answer),
            },
            "4XX": {"description": "A refusal, which names its cause", "content": _content(error)},
        },
    }
    if endpoint.has_body:
        file = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
        operation["requestBody"] = {"required": True, "content": _content(endpoint.body) or file}
    return operation


def openapi_document(endpoints: Sequence[Endpoint], needs_key: bool) -> dict[str, Any]:
    named = [kind for each in endpoints for kind in (each.body, each.answer)]
    kinds: set[type[Schema]] = {kind for kind in named if isinstance(kind, type)}
    kinds.update([InferenceError, OpenAiError])
    _, schemas = models_json_schema(
        [(kind, "validation") for kind in kinds],
        ref_template="#/components/schemas/{model}",
    )

    return {
        "openapi": "3.1.0",
        "info": {"title": "Mini-Infer", "version": _core.version},
        "paths": {each.path: {each.method.lower(): _operation(each)} for each in endpoints},
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}] if needs_key else [],
    }
