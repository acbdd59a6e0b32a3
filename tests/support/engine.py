"""Runs the built `mini-infer`. MINI_INFER_PREFIX names the build folder or an installed tree."""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx

from support.models import write_tensors

ROOT = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ.get("MINI_INFER_PREFIX", ROOT / "build/release")).resolve()
PACK_DIR = PREFIX / "lib/mini_infer/packs"

# What runs a build for another architecture.
_EMULATOR = os.environ.get("MINI_INFER_EMULATOR", "").split()


def cli(*arguments, status=0, prefix=PREFIX, cwd=None, env=None, **settings):
    """Runs a command, asserts its exit status, and returns the CompletedProcess."""
    command = [*_EMULATOR, str(prefix / "bin/mini-infer"), *map(str, arguments)]
    for key, value in settings.items():
        command += ["--set", f"{key}={json.dumps(value, default=str)}"]

    done = subprocess.run(
        command, capture_output=True, text=True, timeout=300, cwd=cwd, env=os.environ | (env or {})
    )
    assert done.returncode == status, (
        f"{command} ended with {done.returncode}, not {status}\n{done.stderr}{done.stdout[-4000:]}"
    )
    return done


def cli_json(*arguments, **settings):
    return json.loads(cli(*arguments, "--json", **settings).stdout)


@contextmanager
def staged(model, sets=()):
    """Yields a scratch folder, and the arguments that name the model and its input sets."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, folder / "model.onnx")
            model = folder / "model.onnx"

        arguments = [model]
        for index, inputs in enumerate(sets):
            write_tensors(folder / f"set{index}", "input", inputs)
            arguments += ["--input-set", folder / f"set{index}"]
        yield folder, arguments


def _load(output):
    array = np.load(output["file"])
    if output["dtype"] == "bfloat16":
        return array.view(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))
    return array


def run_sets(model, sets, **settings):
    """Runs each dict of inputs in one context, in order, and returns a dict of outputs for each."""
    with staged(model, sets) as (folder, arguments):
        report = cli_json("run", *arguments, "--output-dir", folder / "out", **settings)
        return [{item["name"]: _load(item) for item in one["outputs"]} for one in report["runs"]]


def run(model, inputs, **settings):
    """The model is a ModelProto or a path. Returns the outputs by name."""
    return run_sets(model, [inputs], **settings)[0]


def inspect(model, **settings):
    with staged(model) as (_, arguments):
        return cli_json("inspect", *arguments, **settings)


def operators(model, **settings):
    """The operator of each step in the plan, without its domain. Conversions are left out."""
    steps = inspect(model, **settings)["steps"]
    return [step["op"].rpartition("::")[2] for step in steps if step["kind"] == "operator"]


def refusal(model, inputs=None, **settings):
    """Asserts that planning, or a run with these inputs, fails cleanly. Returns the message."""
    with staged(model, [] if inputs is None else [inputs]) as (_, arguments):
        return cli("inspect" if inputs is None else "run", *arguments, status=1, **settings).stderr


def verify(*folders, repeat=1, status=0, **settings):
    """Runs folders in ONNX's test layout in one process, and returns the report."""
    return cli_json("verify", *folders, "--repeat", repeat, status=status, **settings)
