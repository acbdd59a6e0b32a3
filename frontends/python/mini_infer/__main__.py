"""The `mini-infer` command of the wheel, which also finds the packs of other wheels."""

import os
import signal
import sys
from pathlib import Path

from mini_infer._config import wheel_pack_dirs
from mini_infer._nvidia import wheel_libraries


def main() -> None:
    folders = [os.environ.get("MINI_INFER_PACK_PATH", ""), *map(str, wheel_pack_dirs())]
    os.environ["MINI_INFER_PACK_PATH"] = os.pathsep.join(filter(None, folders))

    # The command gets the CUDA libraries that a session does, unless the user has named others.
    folders = [os.environ.get("LD_LIBRARY_PATH", "")]
    folders += dict.fromkeys(str(library.parent) for library in wheel_libraries())
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))

    # Python ignores this signal, and a program that it starts would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = str(Path(__file__).parent / "bin/mini-infer")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
