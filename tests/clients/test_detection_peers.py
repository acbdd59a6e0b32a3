"""The detection plugins give what torchvision and Transformers give."""

import pytest
from support import assert_close, needs_gpu

import mini_infer

torch = pytest.importorskip("torch")
pytest.importorskip("torchvision")
pytest.importorskip("transformers")

from detection_cases import CASES  # noqa: E402
from detectors import DETECTORS, make_detector, share_found  # noqa: E402


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("make_case", CASES)
def test_a_plugin_agrees_with_its_peer(make_case, device):
    case = make_case()
    session = mini_infer.InferenceSession(case.model(), device=device, cpu_fallback="error")
    expected = case.peer(*case.tensors(device).values()).cpu().numpy()
    assert_close(session.run(None, case.inputs)[0], expected, "fp32", make_case.__name__)


@needs_gpu
@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_with_its_post_processing_runs_wholly_on_the_gpu(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    module, image, model = make_detector(name, "cuda")
    session = mini_infer.InferenceSession(model, device="cuda", cpu_fallback="error")

    for picture in (image, image, image, image.flip(3), image.flip(2)):
        expected = module(picture).cpu().numpy()
        assert len(expected) >= 100
        (actual,) = session.run(None, {"image": picture.cpu().numpy()})
        assert share_found(actual, expected) >= 0.98
