"""The commands that are written in Python. The native command hands them over to `take_over`."""

import io
import os
import signal
import sys
from importlib import import_module

from mini_infer._errors import Error
from mini_infer._extras import naming_missing_extras

# Each module has `main(arguments) -> status`, and is imported only when it is needed.
COMMANDS = {
    "--in-python": "mini_infer._command_in_python",
    "generate": "mini_infer._generate_command",
    "serve": "mini_infer.server._command",
}

# The native command asks for these, once it has read a config that needs them.
_SERVICES = {
    "fetch": "mini_infer._hub",
    "run": "mini_infer.tasks._command",
}


def take_over(arguments: list[str]) -> int:
    """The first argument is the command. Failures end as those of the native command do."""
    command, *rest = arguments

    # A file's name need not be Unicode, and the terminal's encoding may lack a text's letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    try:
        with naming_missing_extras():
            status: int = import_module((COMMANDS | _SERVICES)[command]).main(rest)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python would otherwise complain once more, as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
