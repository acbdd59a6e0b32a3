"""What stands before every endpoint: the API key, and the defence against other sites' pages."""

import base64
import hmac
import ipaddress
import socket
from contextlib import suppress
from functools import lru_cache

from starlette.types import ASGIApp, Receive, Scope, Send

from mini_infer.server._options import Access
from mini_infer.server._responses import Refusal

_Headers = dict[bytes, bytes]

# Probes have no key, and address the server as they like.
_OPEN_PATHS = ("/v2/health/live", "/v2/health/ready")


@lru_cache(maxsize=64)
def _name_in(host: bytes) -> str | None:
    """Of a Host header. None for an address, which no other site can make its own."""
    text = host.decode("latin-1").lower()
    name = text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0]
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name
    return None


def _key_in(authorization: bytes) -> bytes:
    """A browser sends it as the password, under any user's name."""
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.strip() if scheme.lower() == b"bearer" else b""


def _check_site(method: str, headers: _Headers) -> None:
    """A browser says whose page asks. Following a link from elsewhere is harmless."""
    origin = headers.get(b"origin")
    is_foreign = origin is not None and origin.partition(b"://")[2] != headers.get(b"host")
    if headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
        is_foreign |= method != "GET" or headers.get(b"sec-fetch-dest") != b"document"
    if is_foreign:
        raise Refusal(403, "a page of another site may not call this server")


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._key = access.api_key.encode() if access.api_key else None
        names = ("localhost", socket.gethostname(), *access.host_names)
        self._names = {None, *map(str.lower, names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http":
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            headers = dict(scope["headers"])
            try:
                _check_site(scope["method"], headers)
                if path not in _OPEN_PATHS:
                    self._check_caller(headers)
            except Refusal as refusal:
                app = refusal.response(path)
        await app(scope, receive, send)

    def _check_caller(self, headers: _Headers) -> None:
        if self._key:
            if not hmac.compare_digest(_key_in(headers.get(b"authorization", b"")), self._key):
                challenge = {"www-authenticate": 'Basic realm="Mini-Infer", Bearer'}
                raise Refusal(401, "send the API key as `Authorization: Bearer KEY`", challenge)

        # Another site can point its own name at this address, and then has the same origin.
        elif (name := _name_in(headers.get(b"host", b"localhost"))) not in self._names:
            raise Refusal(403, f"the server does not know itself as '{name}': see --allow-host")
