"""Makes `import onnxruntime` give Mini-Infer.

The stand-in is an ordinary package with ordinary metadata, in a folder that is on nobody's path
until it is asked for. So every way to look for a package finds it, in child processes too.
The metadata is an egg-info folder, because the build leaves any dist-info folder out of a wheel.
"""

import importlib
import os
import sys
import warnings
from importlib.machinery import PathFinder
from pathlib import Path

_FOLDER = str(Path(__file__).absolute().parent / "_stand_in")


def _forget_the_original() -> None:
    present = sys.modules.get("onnxruntime")
    if present is not None:
        warnings.warn(
            "ONNX Runtime was imported before replace_onnxruntime(), and the modules that "
            "imported it go on using it",
            stacklevel=3,
        )
    for name in list(sys.modules):
        if name.partition(".")[0] == "onnxruntime":
            del sys.modules[name]


def replace_onnxruntime() -> None:
    """From here on `import onnxruntime` gives Mini-Infer, here and in the processes started here.

    ONNX Runtime need not be installed. Call it before importing the libraries that use it.
    """
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    others = [folder for folder in inherited if folder not in ("", _FOLDER)]
    os.environ["PYTHONPATH"] = os.pathsep.join([_FOLDER, *others])

    if not hasattr(sys.modules.get("onnxruntime"), "__mini_infer_version__"):
        _forget_the_original()

    # Programs expect their own folder to come first, which it can unless the original lies there.
    if _FOLDER in sys.path:
        sys.path.remove(_FOLDER)
    sys.path.insert(0 if PathFinder.find_spec("onnxruntime", sys.path[:1]) else 1, _FOLDER)

    # Later changes to the path then do not matter.
    importlib.import_module("onnxruntime")
