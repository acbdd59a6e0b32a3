import numpy as np
import onnx
import pytest
from support import cli, make_model, node


@pytest.fixture
def through(tmp_path):
    """Runs a file through a model that changes nothing. Returns the result, or the message."""

    def run(path, spec, status=0, **options):
        onnx.save(make_model(node("Identity", "x", "y"), {"x": spec}), tmp_path / "model.onnx")
        settings = {f"inputs.x.{key}": value for key, value in options.items()}
        arguments = [tmp_path / "model.onnx", "--input", path, "--output-dir", tmp_path / "out"]
        done = cli("run", *arguments, status=status, **settings)
        return done.stderr if status else np.load(tmp_path / "out/y.npy")

    return run
