"""The native command and the Python package's give each other what belongs to the other."""

import subprocess
import sys
import venv

from support import cli

# Stands in for a command's module, and shows what reaches it.
WITNESS = """
import sys, types

def main(arguments):
    if arguments == ["--import"]:
        import tokenizers
    print(sys.executable, arguments)
    return 7

sys.modules["mini_infer._generate_command"] = types.SimpleNamespace(main=main)
sys.modules["tokenizers"] = None
"""


def witnessed(folder):
    (folder / "sitecustomize.py").write_text(WITNESS)
    return {"PYTHONPATH": str(folder)}


def test_the_arguments_and_the_status_pass_unchanged(tmp_path):
    arguments = ["a folder", "--prompt", "$HOME 'é'", "--help"]
    done = cli("generate", *arguments, status=7, env=witnessed(tmp_path))
    assert done.stdout.endswith(f" {arguments}\n")


def test_no_module_comes_from_the_working_folder(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/numpy.py").write_text("raise SystemExit(9)")
    cli("generate", status=7, cwd=tmp_path / "work", env=witnessed(tmp_path))


def test_a_missing_extra_is_named(tmp_path):
    done = cli("generate", "--import", status=1, env=witnessed(tmp_path))
    assert done.stderr == "error: this needs tokenizers: run `pip install 'mini-infer[text]'`\n"


def test_a_missing_package_or_python_is_named(tmp_path):
    venv.create(tmp_path, symlinks=True)
    for python in (tmp_path / "bin/python", tmp_path / "absent"):
        done = cli("generate", status=1, env={"MINI_INFER_PYTHON": str(python), "PYTHONPATH": ""})
        assert "pip install '.[text,serve]'" in done.stderr
        assert str(python) in done.stderr


def test_the_python_command_runs_the_rest_natively():
    command = [sys.executable, "-m", "mini_infer", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "generate" in done.stdout
    assert "new-pack" in done.stdout
