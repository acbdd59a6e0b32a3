import pytest
from support import ROOT

import mini_infer


@pytest.fixture(params=[True, False], ids=["optimised", "unoptimised"])
def settings(request, target):
    """Every device and precision, with and without optimisation."""
    return {**target, "optimize": request.param}


@pytest.fixture(scope="module", autouse=True)
def _loaded_packs():
    """Otherwise each session loads the packs anew, and an emulator translates them anew."""
    return mini_infer.InferenceSession(ROOT / "models/lenet5/lenet5.onnx")
