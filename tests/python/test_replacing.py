"""Programs that import onnxruntime get Mini-Infer when they ask for it, and only then."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from support import PREFIX, ROOT

LENET = ROOT / "models/lenet5/lenet5.onnx"
RUNNER = ["-m", "mini_infer.as_onnxruntime"]

# What libraries do to find the package, and then a run.
PROBE = f"""
import importlib.metadata, importlib.util

def probe():
    assert importlib.util.find_spec("onnxruntime") is not None
    version = importlib.metadata.version("onnxruntime")

    import numpy, onnxruntime
    from onnxruntime.capi import _pybind_state, build_and_package_info
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, NoSuchFile

    assert version == onnxruntime.__version__ == {onnxruntime.__version__!r}
    assert InferenceSession is onnxruntime.InferenceSession
    session = InferenceSession({str(LENET)!r})
    assert session.run(None, {{"input": numpy.ones((1, 1, 28, 28), "f")}})[0].shape == (1, 10)
    return "ours" if hasattr(session, "run_dlpack") else "original"
"""


@pytest.fixture
def python(tmp_path):
    """Runs Python in a folder that has probe.py. A bare one has NumPy but no ONNX Runtime."""
    (tmp_path / "probe.py").write_text(PROBE)
    (site := tmp_path / "site").mkdir()
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (site / folder.name).symlink_to(folder)

    def run(*arguments, bare=False, status=0):
        path = [PREFIX / "python", site] if bare else [PREFIX / "python"]
        done = subprocess.run(
            [sys.executable, *["-S"] * bare, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        return (done.stderr if status else done.stdout).strip()

    return run


def test_nothing_is_replaced_unasked(python):
    code = "import mini_infer, mini_infer.as_onnxruntime, probe; print(probe.probe())"
    assert python("-c", code) == "original"
    assert "AssertionError" in python("-c", code, bare=True, status=1)


def test_without_onnx_runtime_a_program_and_its_children_get_ours(python, tmp_path):
    program = """
        import multiprocessing, subprocess, sys
        from probe import probe
        from onnxruntime.transformers.io_binding_helper import TypeHelper

        def in_child():
            return probe()

        if __name__ == "__main__":
            print(probe(), TypeHelper.ort_type_to_numpy_type("tensor(float)").__name__)
            for method in ("fork", "spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.apply(in_child), flush=True)
            subprocess.run([sys.executable, "-S", "-c", "import probe; print(probe.probe())"])
        """
    (tmp_path / "app.py").write_text(textwrap.dedent(program))
    assert python(*RUNNER, "app.py", bare=True).split() == ["ours", "float32", *["ours"] * 4]


@pytest.mark.parametrize("target", [["folder/app.py"], ["-m", "folder.app"]])
def test_a_program_runs_as_python_would_run_it(python, tmp_path, target):
    program = """
        import os, sys
        facts = __name__, __file__, os.path.abspath(sys.argv[0]), sys.argv[1:], sys.path[0]
        sys.exit(repr(facts))
        """
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/app.py").write_text(textwrap.dedent(program))

    command = [*target, "-m", "--help", "two words"]
    assert python(*RUNNER, *command, status=1) == python(*command, status=1)


def test_a_wrong_command_says_so(python):
    assert "there is no program 'absent.py'" in python(*RUNNER, "absent.py", status=1)
    assert "app.py ARGS" in python(*RUNNER, status=2)


def test_an_earlier_import_is_replaced_with_one_warning(python):
    code = """
        import warnings, mini_infer
        from probe import probe

        print(probe())
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            mini_infer.replace_onnxruntime()
            import onnxruntime as first
            mini_infer.replace_onnxruntime()
            import onnxruntime as second

        from onnxruntime import *
        print(probe(), len(caught), first is second, repr(NotImplemented))
        """
    printed = python("-c", textwrap.dedent(code))
    assert printed.split() == ["original", "ours", "1", "True", "NotImplemented"]


def test_a_child_without_mini_infer_keeps_its_own_onnx_runtime(python):
    code = """
        import os, subprocess, sys, mini_infer

        del os.environ["PYTHONPATH"]
        mini_infer.replace_onnxruntime()
        subprocess.run([sys.executable, "-c", "import probe; print(probe.probe())"], check=True)
        """
    assert python("-c", textwrap.dedent(code)) == "original"


def test_an_installed_quantiser_calibrates_on_ours(python, tmp_path):
    program = f"""
        import numpy as np, onnxruntime
        from onnxruntime.quantization import CalibrationDataReader, quantize_static

        feed = {{"input": np.random.default_rng(0).random((8, 1, 28, 28), np.float32)}}

        class Reader(CalibrationDataReader):
            feeds = iter([feed])

            def get_next(self):
                return next(self.feeds, None)

        quantize_static({str(LENET)!r}, "small.onnx", Reader())
        exact, rounded = (onnxruntime.InferenceSession(m) for m in ({str(LENET)!r}, "small.onnx"))
        a, b = exact.run(None, feed)[0], rounded.run_dlpack(None, feed)[0]
        print(np.linalg.norm(a - np.from_dlpack(b)) / np.linalg.norm(a))
        """
    (tmp_path / "app.py").write_text(textwrap.dedent(program))
    assert 0 < float(python(*RUNNER, "app.py")) < 0.05
