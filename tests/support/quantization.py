"""Quantises models as users do, with onnxruntime.quantization."""

import onnx
from onnxruntime import quantization

from support.compare import expected_outputs, relative_error
from support.engine import run_sets


class Calibration:
    def __init__(self, sets):
        self.sets = iter(sets)

    def get_next(self):
        return next(self.sets, None)


def quantize(model, folder, sets=None, **options):
    onnx.save(model, folder / "float.onnx")
    paths = (folder / "float.onnx", folder / "quantized.onnx")
    if sets:
        quantization.quantize_static(*paths, Calibration(sets), **options)
    else:
        quantization.quantize_dynamic(*paths, **options)
    return onnx.load(paths[1])


def assert_rounds_alike(model, quantized, sets, **settings):
    """Engines break a few ties differently, but that is far less than quantisation's own error."""
    exact = expected_outputs(model, sets)
    expected = expected_outputs(quantized, sets)
    for index, actual in enumerate(run_sets(quantized, sets, **settings)):
        own_error = relative_error(expected[index]["y"], exact[index]["y"])
        assert relative_error(actual["y"], expected[index]["y"]) < own_error / 2
