import pytest


@pytest.fixture(params=[True, False], ids=["optimised", "unoptimised"])
def settings(request, target):
    """Every device and precision, with and without optimisation."""
    return {**target, "optimize": request.param}
