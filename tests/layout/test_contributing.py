"""CONTRIBUTING.md quotes the sources as they are."""

import re

from support import ROOT

PAGE = (ROOT / "CONTRIBUTING.md").read_text()
SOURCE = r"`((?:plugin_packs|kernels|tests)/[\w/.]+)`"


def test_the_files_that_it_names_exist():
    names = re.findall(SOURCE, PAGE)
    assert names
    assert [name for name in names if not (ROOT / name).exists()] == []


def test_each_excerpt_is_in_the_file_named_before_it():
    excerpts = list(re.finditer(r"```(?:cpp|python)\n(.*?)```", PAGE, re.DOTALL))
    assert excerpts
    for excerpt in excerpts:
        name = re.findall(SOURCE, PAGE[: excerpt.start()])[-1]
        assert " ".join(excerpt[1].split()) in " ".join((ROOT / name).read_text().split()), name
