"""A load in another process. A pack is native code, and one that crashes would end the server."""

import os
import pickle
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mini_infer import _core
from mini_infer._config import Target, make_config
from mini_infer._errors import Error
from mini_infer.server._options import Limits
from mini_infer.server._served import ServedModel, Sources

_PATIENCE_SECONDS = 600
_PACK_DOES_NOT_LOAD = 3


def rehearse(
    target: Target, settings: Mapping[str, Any], limits: Limits, changed_packs: set[Path]
) -> None:
    """Raises if the process dies, or if one of those packs does not load."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((target, settings, limits, changed_packs)),
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl-C is for the server.
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Error("a process that tried it with the new packs hung") from None

    if done.returncode == _PACK_DOES_NOT_LOAD:
        raise Error(done.stderr.splitlines()[-1].decode(errors="replace"))
    if done.returncode != 0:
        raise Error("a process that tried it with the new packs crashed")


def _play(
    target: Target, settings: Mapping[str, Any], limits: Limits, changed_packs: set[Path]
) -> int:
    # The server meets any other failure again, and reports it.
    with suppress(Exception):
        # To the engine it is only a warning, and another pack would take its operators.
        for path, problem in _core.pack_problems(make_config(target, settings)):
            if path in changed_packs:
                print(f"{path} does not load: {' '.join(problem.split())}", file=sys.stderr)
                return _PACK_DOES_NOT_LOAD
        ServedModel(target, settings, limits, Sources())
    return 0


if __name__ == "__main__":
    sys.exit(_play(*pickle.load(sys.stdin.buffer)))
