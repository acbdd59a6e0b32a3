"""What is there for people and for Prometheus. The pages have no script, and load nothing else."""

from pathlib import Path
from typing import Any

import jinja2
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.responses import HTMLResponse, Response

from mini_infer import _core
from mini_infer.server._call import Call, Endpoint
from mini_infer.server._metrics import RECENT_REQUESTS
from mini_infer.server._repository import Entry
from mini_infer.server._responses import as_text, json_response

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
_HEADERS = {"content-security-policy": _POLICY, "x-content-type-options": "nosniff"}

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _page(template: str, **values: Any) -> Response:
    text = _templates.get_template(template).render(version=_core.version, **values)
    return HTMLResponse(as_text(text), headers=_HEADERS)


def _summary(entry: Entry, call: Call) -> dict[str, Any]:
    summary = {
        "name": entry.name,
        "problem": entry.problem,
        "loads": entry.loads,
        "served": entry.served,
    }
    if entry.served:
        summary["latencies"] = call.service.metrics.latencies(entry.name)
    if entry.served and entry.served.queue:
        engine, batcher = entry.served.task.model.engine, entry.served.queue.batcher
        summary |= {
            "engine": engine,
            "steps": _core.steps_of(engine),
            "weight_bytes": _core.weight_bytes_of(engine),
            "rules": batcher.rules,
            "counts": batcher.counts,
        }
    return summary


async def status_page(call: Call) -> Response:
    """Each model with its plan and its latencies."""
    models = [_summary(entry, call) for entry in call.service.repository.entries.values()]
    return _page("status.html", models=models, recent=RECENT_REQUESTS)


async def api_page(call: Call) -> Response:
    """The OpenAPI document, as a page."""
    return _page("api.html", api=call.service.openapi)


async def openapi(call: Call) -> Response:
    """The OpenAPI document."""
    return json_response(call.service.openapi)


async def metrics(call: Call) -> Response:
    """Counts and latencies, in Prometheus' text format."""
    return Response(call.service.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)


ENDPOINTS = [
    Endpoint("GET", "/", status_page, "text/html"),
    Endpoint("GET", "/docs", api_page, "text/html"),
    Endpoint("GET", "/openapi.json", openapi, "application/json"),
    Endpoint("GET", "/metrics", metrics, "text/plain"),
]
