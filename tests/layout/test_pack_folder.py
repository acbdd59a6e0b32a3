"""Every operator comes from a file in a pack folder, and only the needed files are loaded."""

import re
import shutil

import pytest
from support import PACK_DIR, PREFIX, ROOT, cli

CONFIG = ROOT / "configs/lenet5.yaml"
CPU_PACKS = ["onnx_ops", "cpu_basic", "cpu_conv", "cpu_matmul"]


@pytest.fixture
def bare(tmp_path):
    """A copy of the host, with an empty pack folder."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib/mini_infer/packs").mkdir(parents=True)
    shutil.copy(PREFIX / "bin/mini-infer", tmp_path / "bin")
    for library in PREFIX.glob("lib/libmini_infer*.so"):
        shutil.copy(library, tmp_path / "lib")
    return tmp_path


def run(prefix, status):
    environment = {"LD_LIBRARY_PATH": str(prefix / "lib")}
    return cli("run", CONFIG, prefix=prefix, status=status, env=environment)


def add_packs(prefix, names):
    for name in names:
        shutil.copy(PACK_DIR / f"{name}.so", prefix / "lib/mini_infer/packs")


def test_without_packs_every_operator_is_missing(bare):
    message = run(bare, status=1).stderr
    for operator in ("Conv", "Relu", "MaxPool", "Gemm"):
        assert operator in message
    assert str(bare / "lib/mini_infer/packs") in message


def test_copying_the_packs_back_makes_the_model_run(bare):
    add_packs(bare, [name for name in CPU_PACKS if name != "cpu_conv"])
    message = run(bare, status=1).stderr
    assert "Conv" in message
    assert "Gemm" not in message

    add_packs(bare, ["cpu_conv"])
    assert "sneaker" in run(bare, status=0).stdout.splitlines()[1]


def test_a_cpu_run_loads_no_cuda_library_and_is_silent():
    trace = cli("run", CONFIG, env={"LD_DEBUG": "files"}).stderr
    assert "cpu_conv.so" in trace
    assert not re.search(r"file=\S*(libcuda|libcublas|libcudnn|cuda_\w+\.so)", trace)
    assert cli("run", CONFIG).stderr == ""
