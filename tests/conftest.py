import os
import sys

import pytest

# Before NumPy loads: its idle BLAS threads would spin on the cores that the engine needs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.pop("MINI_INFER_PACK_PATH", None)
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
pytest.register_assert_rewrite("support")

from support import CUDA_TARGETS, PREFIX, TARGETS, has_gpu, reseed  # noqa: E402

# The Python package of the build under test, also for the processes that tests start.
sys.path.insert(0, str(PREFIX / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join([sys.path[0], os.environ.get("PYTHONPATH", "")])


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("no NVIDIA GPU")


@pytest.fixture(autouse=True)
def _seed(request):
    reseed(request.node.name)


@pytest.fixture(params=TARGETS)
def target(request):
    """The settings of every device and precision in turn."""
    return request.param


@pytest.fixture(params=CUDA_TARGETS)
def cuda_target(request):
    return request.param
