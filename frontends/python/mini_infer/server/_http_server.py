"""Uvicorn, as each of the command's serving processes sets it up."""

import gc
import logging
import signal
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from mini_infer.server._responses import log

AppFactory = Callable[[], Starlette]

_MOST_HEADER_BYTES = 64 << 10
_TOO_LONG = f"The headers have more than {_MOST_HEADER_BYTES} bytes."


class _BoundedProtocol(HttpToolsProtocol):
    """Uvicorn's fast parser would gather a request's headers without end."""

    _header_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(_TOO_LONG)

    def send_400_response(self, msg: str) -> None:
        super().send_400_response(_TOO_LONG if self._header_bytes > _MOST_HEADER_BYTES else msg)

    def on_headers_complete(self) -> None:
        self._header_bytes = len(self.url) + sum(len(key + value) for key, value in self.headers)
        if self._header_bytes > _MOST_HEADER_BYTES:
            raise ValueError(_TOO_LONG)  # That ends the parsing, and Uvicorn answers 400.

        self._header_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)


class _LogFormat(logging.Formatter):
    """As the native command's."""

    def format(self, record: logging.LogRecord) -> str:
        return f"{record.levelname.lower()}: {super().format(record)}"


def load_server(make_app: AppFactory) -> uvicorn.Server:
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormat())
    logging.basicConfig(handlers=[handler])
    log.setLevel(logging.INFO)

    # The libraries' objects stay for good, and looking through them would stall the requests.
    gc.freeze()

    server = uvicorn.Server(
        uvicorn.Config(
            make_app(),
            loop="uvloop",
            http=_BoundedProtocol,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # Longer than clients and balancers keep an idle connection.
            timeout_lame_duck=1,  # For the requests that are on their way when a signal comes.
        )
    )

    # Uvicorn raises the signal again once it has answered everything, and that is no failure.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    return server
