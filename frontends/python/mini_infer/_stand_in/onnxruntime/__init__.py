"""Mini-Infer under ONNX Runtime's name. `mini_infer.replace_onnxruntime()` puts it on the path."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

_HERE = Path(__file__).parent
_ELSEWHERE = [folder for folder in sys.path if Path(folder) != _HERE.parent]

if find_spec("mini_infer") is None:
    # A program of another environment has inherited the path, and keeps what it has installed.
    sys.path[:] = _ELSEWHERE
    del sys.modules[__name__]
    import_module(__name__)
else:
    from mini_infer import __version__ as __mini_infer_version__  # noqa: F401

    from .capi._pybind_state import *  # noqa: F403
    from .capi.build_and_package_info import __version__, package_name  # noqa: F401

    # An installed ONNX Runtime still supplies its tools, such as `quantization`, which are plain
    # Python and run their models here.
    _original = PathFinder.find_spec(__name__, _ELSEWHERE)
    _tools = (_original and _original.submodule_search_locations) or []
    __path__ = [str(_HERE), *_tools, str(_HERE / "_without_tools")]

    # A star import of this package must not hide the built-in of that name.
    del globals()["NotImplemented"]
