import pytest


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def settings(request):
    """A translation is the same in every precision, so each device runs it in float32."""
    return {"device": request.param, "precision": "fp32"}
