"""Standard error, as the native command uses it."""

import sys
import time

from mini_infer._errors import printable

_ERASE = "\r\x1b[K"


def _erase() -> None:
    if sys.stderr.isatty():
        sys.stderr.write(_ERASE)


def warn(message: str) -> None:
    _erase()
    print(f"warning: {printable(message)}", file=sys.stderr, flush=True)


class Progress:
    """A bar, drawn only on a terminal. A pipe's lines cannot be counted, so it has no total."""

    def __init__(self, done: int, total: int | None) -> None:
        self._resumed, self._total = done, total
        self._start = time.monotonic()

    def draw(self, done: int) -> None:
        if not sys.stderr.isatty() or done == self._total:
            return

        rate = (done - self._resumed) / (time.monotonic() - self._start)
        text = f"{done}  {rate:.1f} a second"
        if self._total:
            minutes, seconds = divmod(int((self._total - done) / rate), 60)
            bar = "#" * (30 * done // self._total)
            text = (
                f"[{bar:30}] {done}/{self._total}  {rate:.1f} a second  {minutes}:{seconds:02} left"
            )
        print(_ERASE + text, end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        _erase()
