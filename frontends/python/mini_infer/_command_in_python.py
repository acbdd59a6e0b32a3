"""Runs the native command in this process, so that it can load packs that are written in Python."""

import ctypes
import os
import signal
import sys
from pathlib import Path


def main(arguments: list[str]) -> int:
    os.environ["MINI_INFER_PYTHON"] = sys.executable

    # Python's own handling of these would keep them from ending the command.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)

    words = [b"mini-infer", *map(os.fsencode, arguments)]
    command = ctypes.CDLL(str(Path(__file__).parent / "libcommand.so"))
    return int(command.main(len(words), (ctypes.c_char_p * (len(words) + 1))(*words)))
