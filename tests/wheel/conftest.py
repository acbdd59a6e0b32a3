import shutil

import pytest
from bare_system import BareSystem, make_libraries


@pytest.fixture(scope="session")
def old_libraries(tmp_path_factory):
    return make_libraries(tmp_path_factory.mktemp("libraries") / "conda")


@pytest.fixture(scope="module")
def make_system(old_libraries, tmp_path_factory):
    folders = []

    def make():
        folders.append(tmp_path_factory.mktemp("system"))
        return BareSystem(old_libraries, folders[-1])

    yield make

    # One with PyTorch takes gigabytes.
    for folder in folders:
        shutil.rmtree(folder)
