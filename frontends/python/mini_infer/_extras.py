"""The libraries that only some uses need, and that the package's extras install."""

from collections.abc import Iterator
from contextlib import contextmanager

from mini_infer._errors import Error, StatusCode

_LIBRARIES = {
    "text": ("huggingface_hub", "jinja2", "tokenizers"),
    "serve": (
        "httptools",
        "orjson",
        "prometheus_client",
        "pydantic",
        "starlette",
        "uvicorn",
        "uvloop",
    ),
}


@contextmanager
def naming_missing_extras() -> Iterator[None]:
    """Turns the failed import of such a library into an error that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        for extra, libraries in _LIBRARIES.items():
            if (library := (error.name or "").partition(".")[0]) in libraries:
                advice = f"this needs {library}: run `pip install 'mini-infer[{extra}]'`"
                raise Error(advice, StatusCode.NOT_IMPLEMENTED) from None
        raise
