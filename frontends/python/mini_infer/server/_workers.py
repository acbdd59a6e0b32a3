"""Several processes on one port, for when one event loop cannot keep a device busy.

Each has a pipe to the first process. It reports there that it has loaded, and is told to start.
It stops when the pipe closes, and so also when the first process is killed.
"""

import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import cast

from starlette.applications import Starlette

from mini_infer._errors import Error
from mini_infer.server._http_server import AppFactory, load_server
from mini_infer.server._shared_metrics import SharedMetrics


def _keep_to_own_cores(index: int, count: int) -> None:
    """A session starts a thread for each core that it may use."""
    cores = sorted(os.sched_getaffinity(0))
    if count <= len(cores):
        os.sched_setaffinity(0, cores[index::count])


def _bind_beside(bound: socket.socket, shares_port: bool) -> socket.socket:
    twin = socket.socket(bound.family, bound.type, bound.proto)
    twin.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    twin.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shares_port)
    twin.bind(bound.getsockname())
    return twin


def _work(
    make_app: AppFactory,
    listener: socket.socket,
    pipe: Connection,
    index: int,
    count: int,
    folder: Path,
) -> None:
    # Ctrl-C must reach only the first process. After the pipe, Uvicorn would take it for a second.
    os.setsid()
    _keep_to_own_cores(index, count)
    try:
        server = load_server(make_app)
    except (Error, OSError) as error:
        pipe.send(str(error))
        return

    metrics = SharedMetrics(cast(Starlette, server.config.app).state.metrics, folder, index)

    async def publish_metrics() -> None:
        metrics.publish()

    def stop_once_the_pipe_closes() -> None:
        wait([pipe])
        server.should_exit = True

    server.config.callback_notify, server.config.timeout_notify = publish_metrics, 0
    with suppress(EOFError, ConnectionError):
        pipe.send(None)
        pipe.recv()
        threading.Thread(target=stop_once_the_pipe_closes, daemon=True).start()
        server.run([listener])


class Workers:
    def __init__(self, make_app: AppFactory, count: int, bound: socket.socket) -> None:
        self._make_app, self._bound = make_app, bound

        # The system spreads connections over these. On one socket, a burst goes to one worker.
        self._listeners = [_bind_beside(bound, shares_port=True) for _ in range(count)]
        self._folder = tempfile.TemporaryDirectory(prefix="mini-infer-")
        self._pipes: dict[BaseProcess, Connection] = {}

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *failure: object) -> None:
        for process in self._pipes:
            process.kill()
            process.join()
        self._folder.cleanup()

    def load(self) -> None:
        """Starts the processes, and waits until each has loaded the models."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        os.environ["PYTHONSAFEPATH"] = "1"  # No module may come from the working folder.
        context = multiprocessing.get_context("spawn")
        for index, listener in enumerate(self._listeners):
            ours, theirs = context.Pipe()
            place = (index, len(self._listeners), Path(self._folder.name))
            worker = context.Process(target=_work, args=(self._make_app, listener, theirs, *place))
            worker.start()
            theirs.close()
            self._pipes[worker] = ours

        for process, pipe in self._pipes.items():
            try:
                if problem := pipe.recv():
                    raise Error(problem)
            except EOFError:
                process.join()
                raise Error(f"a worker ended with status {process.exitcode} as it loaded") from None

    def listen(self) -> None:
        # This fails if another server has taken the port meanwhile, which we would otherwise join.
        _bind_beside(self._bound, shares_port=False).close()

        # Our copies would let connections queue up after the workers have stopped listening.
        for listener in self._listeners:
            listener.listen(socket.SOMAXCONN)
            listener.close()

    def serve(self) -> None:
        """Until a signal comes or a worker ends. The others then answer what they have accepted."""
        with suppress(KeyboardInterrupt, ConnectionError):
            for pipe in self._pipes.values():
                pipe.send(None)
            wait([process.sentinel for process in self._pipes])

        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for pipe in self._pipes.values():
            pipe.close()
        for process in self._pipes:
            process.join()

        if statuses := [process.exitcode for process in self._pipes if process.exitcode]:
            raise Error(f"a worker ended with status {statuses[0]}, so the others were stopped")
