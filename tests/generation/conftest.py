import pytest
from support.tiny_decoders import LAYOUTS, write_folder

import mini_infer


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return {layout: write_folder(root / layout, layout) for layout in LAYOUTS}


@pytest.fixture
def generator(folders):
    return mini_infer.Generator(folders["genai"])


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
