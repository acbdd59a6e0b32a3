"""docs/operators.md says what the packs register."""

import subprocess
import sys

import pytest
from support import PACK_DIR, PREFIX, ROOT


@pytest.mark.skipif(not (PACK_DIR / "cuda_basic.so").exists(), reason="no CUDA packs were built")
def test_the_page_is_what_its_script_prints():
    command = [sys.executable, ROOT / "scripts/operator_table.py", PREFIX / "bin/mini-infer"]
    assert subprocess.check_output(command, text=True) == (ROOT / "docs/operators.md").read_text()
