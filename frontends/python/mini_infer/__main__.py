"""The `mini-infer` command of the wheel, which also finds the packs of other wheels."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from mini_infer._commands import COMMANDS, take_over
from mini_infer._config import wheel_pack_dirs
from mini_infer._nvidia import wheel_libraries


def run_natively(arguments: list[str]) -> NoReturn:
    # Whatever it hands back must come to this Python, and not to the first on the PATH.
    os.environ["MINI_INFER_PYTHON"] = sys.executable

    folders = [os.environ.get("MINI_INFER_PACK_PATH", ""), *map(str, wheel_pack_dirs())]
    os.environ["MINI_INFER_PACK_PATH"] = os.pathsep.join(filter(None, folders))

    # The command gets the CUDA libraries that a session does, unless the user has named others.
    folders = [os.environ.get("LD_LIBRARY_PATH", "")]
    folders += dict.fromkeys(str(library.parent) for library in wheel_libraries())
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))

    # Python ignores this signal, and a program that it starts would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = str(Path(__file__).parent / "bin/mini-infer")
    os.execv(program, [program, *arguments])


def main() -> None:
    arguments = sys.argv[1:]
    if arguments and arguments[0] in COMMANDS:
        sys.exit(take_over(arguments))
    run_natively(arguments)


if __name__ == "__main__":
    main()
