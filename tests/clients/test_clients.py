"""Libraries give the same results on Mini-Infer, with no ONNX Runtime installed, as on that.

scripts/test has only the smallest of them. `scripts/with-clients pytest tests/clients` runs all.
"""

import functools
import os
import pickle
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support import PREFIX, assert_close

PROGRAMS = Path(__file__).with_name("programs.py")

# With the modules that each needs.
CLIENTS = {
    "ddddocr": "ddddocr",
    "fastembed": "fastembed",
    "faster_whisper": "faster_whisper piper huggingface_hub",
    "kokoro": "kokoro_onnx huggingface_hub",
    "magika": "magika",
    "optimum": "optimum",
    "optimum_generation": "optimum",
    "optimum_translation": "optimum",
    "piper": "piper huggingface_hub",
    "piper_tashkeel": "piper",
    "rapidocr": "rapidocr",
    "sentence_transformers": "sentence_transformers optimum",
    "silero_vad": "silero_vad torchaudio piper huggingface_hub",
}
LISTENERS = ("faster_whisper", "silero_vad")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    (site := folder / "site").mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith("onnxruntime"):
            (site / entry.name).symlink_to(entry)

    @functools.cache
    def run(name, is_ours):
        command = [sys.executable, PROGRAMS, name, "results.pickle"]
        environment = dict(os.environ)
        if is_ours:
            command[1:1] = ["-S", "-m", "mini_infer.as_onnxruntime"]
            environment |= {"PYTHONPATH": f"{PREFIX / 'python'}{os.pathsep}{site}"}
        subprocess.run(command, cwd=folder, env=environment, check=True, timeout=900)

        engine, results = pickle.loads((folder / "results.pickle").read_bytes())
        assert ("_stand_in" in engine) == is_ours
        return results

    return run


@pytest.mark.parametrize("name", CLIENTS)
def test_a_library_runs_unchanged(run, name):
    if missing := [module for module in CLIENTS[name].split() if not find_spec(module)]:
        pytest.skip(f"needs {', '.join(missing)}")
    if name in LISTENERS:
        run("piper", False)

    for expected, actual in zip(run(name, False), run(name, True), strict=True):
        if isinstance(expected, np.ndarray):
            assert_close(actual, expected)
        else:
            assert actual == expected
