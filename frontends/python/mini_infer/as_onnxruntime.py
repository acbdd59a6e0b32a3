"""Runs a Python program with Mini-Infer in the place of ONNX Runtime.

python -m mini_infer.as_onnxruntime app.py ARGS
python -m mini_infer.as_onnxruntime -m module ARGS
"""

import runpy
import sys
from pathlib import Path

from mini_infer._replace import replace_onnxruntime


def _run_module(name: str, arguments: list[str]) -> None:
    sys.argv = [name, *arguments]
    replace_onnxruntime()
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _run_script(script: Path, arguments: list[str]) -> None:
    if not script.exists():
        sys.exit(f"error: there is no program {str(script)!r}")

    # Python has put the working folder where the script's belongs, unless it was told to put none.
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = str(script.resolve().parent)

    sys.argv = [str(script), *arguments]
    replace_onnxruntime()
    runpy.run_path(str(script.absolute()), run_name="__main__")


def main() -> None:
    match sys.argv[1:]:
        case ["-h" | "--help"]:
            print(__doc__, end="")
        case ["-m", module, *arguments]:
            _run_module(module, arguments)
        case [script, *arguments] if not script.startswith("-"):
            _run_script(Path(script), arguments)
        case _:
            print(__doc__, end="", file=sys.stderr)
            sys.exit(2)


if __name__ == "__main__":
    main()
