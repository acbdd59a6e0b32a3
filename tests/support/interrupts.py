"""Ctrl-C, for the test's own process."""

import os
import signal
import threading

import pytest


def interrupt(work, after):
    """Calls `work`, and asserts that a signal after so many seconds ends it."""
    # A shell starts its background jobs with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()  # On a busy machine, the signal may come before this has returned.
            work()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
