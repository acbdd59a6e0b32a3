"""What the tests of a session beside its neighbours share.

For a longer run, with another seed:

    MINI_INFER_ROUNDS=500 MINI_INFER_SEED=7 pytest tests/neighbours
"""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from support import ROOT, cli, make_model, node

ROUNDS = int(os.environ.get("MINI_INFER_ROUNDS", "4"))
SEED = int(os.environ.get("MINI_INFER_SEED", "0"))

FEED = {"ids": np.int64([0, 7, 299])}


def in_own_process(scenario, *arguments):
    """Calls a module's function in a new process, so that a crash or a hang fails one test."""
    name = scenario.__module__
    code = f"import sys, {name}; {name}.{scenario.__name__}(*sys.argv[1:])"
    search_path = os.pathsep.join([str(Path(__file__).parent), str(ROOT / "tests")])
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=30 * ROUNDS + 60,
        env=os.environ | {"PYTHONPATH": f"{search_path}:{os.environ['PYTHONPATH']}"},
    )
    assert done.returncode == 0, done.stderr


def turns():
    return range(8 * ROUNDS)


@contextmanager
def meanwhile(*chores):
    """Repeats each chore on a thread of its own, and raises what any of them raised."""
    stop = threading.Event()
    errors = []

    def repeat(chore):
        try:
            while not stop.is_set():
                chore()
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=repeat, args=(chore,)) for chore in chores]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    if errors:
        raise errors[0]


def lookup_model(version):
    """A model with a table, packed weights and a default value, and its answer to FEED."""
    dice = np.random.default_rng([SEED, version])
    table, weights, bias = (
        dice.standard_normal(shape, np.float32) for shape in [(300, 256), (256, 1500), (1500,)]
    )
    nodes = [
        node("Gather", "table ids", "rows"),
        node("MatMul", "rows weights", "product"),
        node("Add", "product bias", "y"),
    ]
    model = make_model(
        nodes,
        {"ids": (np.int64, ["n"]), "bias": [1500]},
        constants={"table": table, "weights": weights, "bias": bias},
    )
    return model, table[FEED["ids"]] @ weights + bias


def store(model, folder, form, **settings):
    """Returns the path to load, and the file that holds the weights."""
    folder.mkdir()
    path = folder / "model.onnx"
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    onnx.save(copy, path, save_as_external_data=form == "external", location="weights.bin")
    if form == "plan":
        cli("build", path, "-o", folder / "model.plan", **settings)
        return folder / "model.plan", folder / "model.plan"
    return path, folder / "weights.bin" if form == "external" else path


def is_close(answer, expected):
    return np.allclose(answer, expected, rtol=1e-4, atol=1e-3)
