"""The C++ batcher, for an event loop."""

import asyncio
import os
from collections.abc import Sequence

from mini_infer import _core
from mini_infer._values import Value
from mini_infer.tasks._model import Feed, TaskModel

_DEFAULT_ROWS = 64


class RunQueue:
    def __init__(self, task: TaskModel) -> None:
        rows = task.settings.get("batch", _DEFAULT_ROWS)
        self.batcher = _core.Batcher(task.model.engine, task.batch_rules, rows)
        self._jobs: dict[asyncio.Future[None], _core.Job] = {}
        self._loop: asyncio.AbstractEventLoop | None = None

    async def run(self, outputs: Sequence[str], feed: Feed) -> list[Value]:
        """Cancelling this cancels the job."""
        if self._loop is None:
            self._loop = asyncio.get_running_loop()
            self._loop.add_reader(self.batcher.fileno(), self._wake_those_done)

        done = self._loop.create_future()
        job = self._jobs[done] = self.batcher.submit(outputs, feed)
        try:
            await done
        finally:
            del self._jobs[done]
            job.cancel()
        return job.outputs()

    def _wake_those_done(self) -> None:
        os.eventfd_read(self.batcher.fileno())
        for done, job in self._jobs.items():
            if job.is_done and not done.done():
                done.set_result(None)

    def leave_loop(self) -> None:
        if self._loop is not None:
            self._loop.remove_reader(self.batcher.fileno())
