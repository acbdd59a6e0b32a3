"""A session on the GPU neither disturbs other users of it in the process, nor is disturbed by them.

A longer run, with other shapes and another order of events:

    MINI_INFER_SEED=7 MINI_INFER_ROUNDS=100 pytest tests/neighbours/test_gpu_neighbours.py
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, needs_gpu

pytestmark = needs_gpu

SEED = os.environ.get("MINI_INFER_SEED", "0")
ROUNDS = os.environ.get("MINI_INFER_ROUNDS", "4")
HABITS = ["synchronize", "allocate", "use_legacy_stream", "use_own_stream", "capture"]


def play(scenario, *arguments):
    script = Path(__file__).with_name("gpu_neighbours.py")
    search_path = os.pathsep.join([str(ROOT / "tests"), os.environ["PYTHONPATH"]])
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", script, scenario, SEED, ROUNDS, *arguments],
        env=os.environ | {"PYTHONPATH": search_path},
        capture_output=True,
        text=True,
        timeout=120 + 30 * int(ROUNDS),
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("habits", [["synchronize"], ["capture"], HABITS], ids="+".join)
def test_a_busy_thread(habits):
    play("habits", *habits)


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_pytorch_in_another_thread():
    play("pytorch")


def test_a_capture_outlasts_a_whole_session():
    play("within_a_capture")


def test_the_calling_thread_keeps_its_device():
    play("thread_state")
