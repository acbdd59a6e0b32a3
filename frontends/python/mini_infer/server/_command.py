"""`mini-infer serve`."""

import argparse
import dataclasses
import functools
import ipaddress
import os
import socket

from mini_infer._errors import Error
from mini_infer._flags import add_setting_flags, settings_in
from mini_infer.server._app import create_app
from mini_infer.server._http_server import load_server
from mini_infer.server._options import Access, Limits
from mini_infer.server._workers import Workers

_KEY_VARIABLE = "MINI_INFER_API_KEY"


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="mini-infer serve", description="Serves models over HTTP."
    )
    add = parser.add_argument
    add("targets", nargs="+", metavar="TARGET", help="A config, a model or a folder of configs")
    add("--host", default="127.0.0.1", help="The address to listen on (default %(default)s)")
    add("--port", default=8000, type=int, help="0 takes a free one (default %(default)s)")
    add("--api-key", metavar="KEY", help=f"Callers must send it. Safer in ${_KEY_VARIABLE}")
    add("--no-api-key", action="store_true", help="Listen beyond this machine without a key")
    add(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="A name that callers without a key use",
    )
    add("--workers", default=1, type=_positive, metavar="N", help="Processes (default %(default)s)")
    add_setting_flags(parser)

    limits = parser.add_argument_group("limits")
    for limit in dataclasses.fields(Limits):
        limits.add_argument(
            f"--max-{limit.name.replace('_', '-')}",
            dest=limit.name,
            type=_positive,
            default=limit.default,
            metavar="N",
            help=f"{limit.metadata['help']} (default %(default)s)",
        )

    flags = parser.parse_args(arguments)
    if not 0 <= flags.port < 2**16:
        parser.error("--port must be from 0 to 65535")
    return flags


def _bind(host: str, port: int, may_be_public: bool) -> socket.socket:
    """It listens only once the models are loaded, but a port that is taken shows at once."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM
        )[0]
        if not may_be_public and not ipaddress.ip_address(address[0]).is_loopback:
            raise Error(
                f"--host {host} lets other machines in: set {_KEY_VARIABLE}, or pass --no-api-key "
                "if the network is trusted"
            )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise Error(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return listener


def _announce(listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    print(f"Serving at http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)


def main(arguments: list[str]) -> int:
    flags = _parse(arguments)
    access = Access(flags.api_key or os.environ.get(_KEY_VARIABLE), flags.allow_host)
    listener = _bind(flags.host, flags.port, may_be_public=bool(access.api_key or flags.no_api_key))
    limits = Limits(
        **{limit.name: getattr(flags, limit.name) for limit in dataclasses.fields(Limits)}
    )
    make_app = functools.partial(
        create_app, flags.targets, access=access, limits=limits, **settings_in(flags)
    )

    if flags.workers == 1:
        server = load_server(make_app)
        listener.listen(server.config.backlog)
        _announce(listener)
        server.run([listener])
    else:
        with Workers(make_app, flags.workers, listener) as workers:
            workers.load()
            workers.listen()
            _announce(listener)
            workers.serve()
    return 0
