"""The detection plugins give what torchvision and Transformers give."""

import pytest
from support import assert_close

import mini_infer

pytest.importorskip("torchvision")
pytest.importorskip("transformers")

from detection_cases import CASES


@pytest.mark.parametrize("make_case", CASES)
def test_a_plugin_agrees_with_its_peer(make_case):
    case = make_case()
    (ours,) = mini_infer.InferenceSession(case.model()).run(None, case.inputs)
    assert_close(ours, case.run_peer(), "fp32", make_case.__name__)
