import pytest


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def settings(request):
    """A translation is the same in every precision, so each device runs it in float32."""
    return {"device": request.param, "precision": "fp32"}


@pytest.fixture
def kernel_settings(target):
    """For the operators that have kernels of their own, which must not leave the device."""
    return {**target, "cpu_fallback": "error"}
