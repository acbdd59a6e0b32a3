"""The part of bench/real_files.py whose files come with the packages that scripts/test installs."""

import numpy as np
import pytest
from support import needs_gpu

pytest.importorskip("onnxruntime")
pytest.importorskip("PIL")

from real_file_check import check, distance
from real_file_list import FILES

SMALL = [
    "iris",
    "magika",
    "magika_optimised",
    "silero",
    "silero_sequence",
    "tashkeel",
    "tashkeel_dynamic",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("real_files")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("name", SMALL)
def test_a_real_file_agrees(name, device, folder):
    (file,) = (file for file in FILES if file.name == name)
    try:
        file.get(folder)
    except ModuleNotFoundError as error:
        pytest.skip(f"{error}: see requirements/models.txt")

    verdict = check(file, folder, device)
    assert verdict.holds, verdict


def test_a_wrong_answer_never_agrees():
    right = np.float32([3, 4])
    assert distance([right, np.float32([3, 5])], [right, right]) == pytest.approx(0.2)
    for wrong in (np.float32([3, np.nan]), right[None], right.astype(np.float64)):
        assert distance([right, wrong], [right, right]) == np.inf
    assert distance([{0: 1.0}], [{1: 1.0}]) == np.inf
