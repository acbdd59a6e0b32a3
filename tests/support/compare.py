"""Compares the engine's answers with a peer's."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from support.engine import run_sets

# Relative L2 error of a float tensor.
TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 5e-2}

# A result of one of these types is no more exact than the type.
_TYPE_TOLERANCES = {"float16": TOLERANCES["fp16"], "bfloat16": TOLERANCES["bf16"]}

# A device records a run that repeats, and replays it from then on.
_RUNS_TO_REPLAY = 3


def relative_error(actual, expected):
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    difference = np.linalg.norm((actual - expected).ravel())
    return difference / (np.linalg.norm(expected.ravel()) or 1.0)


def assert_close(actual, expected, precision="fp32", name="the output"):
    """Type, shape, integers, infinities and NaNs must be exact."""
    expected = np.asarray(expected)
    assert actual.dtype == expected.dtype, f"{name} is {actual.dtype}, not {expected.dtype}"
    assert actual.shape == expected.shape, f"{name} is {actual.shape}, not {expected.shape}"

    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return

    tolerance = max(TOLERANCES[precision], _TYPE_TOLERANCES.get(expected.dtype.name, 0))
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite], err_msg=name)

    error = relative_error(actual[finite], expected[finite])
    assert error <= tolerance, f"{name} is off by {error:.3g}, more than {tolerance}"


def onnx_runtime(model):
    import onnxruntime  # Slow to import, and most tests do without it.

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def expected_outputs(model, sets, peer="reference"):
    """The peer's outputs for each set. It is "reference" (ONNX's evaluator) or "ort"."""
    model = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    session = {"reference": ReferenceEvaluator, "ort": onnx_runtime}[peer](model)
    names = [output.name for output in model.graph.output]

    def evaluate(inputs):
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        return dict(zip(names, session.run(None, arrays), strict=True))

    return [evaluate(inputs) for inputs in sets]


def check(model, inputs, *, peer="reference", expected=None, **settings):
    """Runs one dict of inputs, or a list of them in one context, and compares every output.

    `expected`, in the same form, takes the peer's place. Off the CPU each set runs three times,
    so that the replay is compared too.
    """
    sets = [inputs] if isinstance(inputs, dict) else inputs
    expected = [expected] if isinstance(expected, dict) else expected
    expected = expected or expected_outputs(model, sets, peer)
    assert len(expected) == len(sets) > 0

    repeat = 1 if settings.get("device", "cpu") == "cpu" else _RUNS_TO_REPLAY
    results = run_sets(model, [one for one in sets for _ in range(repeat)], **settings)
    assert len(results) == len(sets) * repeat

    for index, actual in enumerate(results):
        wanted = expected[index // repeat]
        assert actual.keys() == wanted.keys()
        for name, array in wanted.items():
            label = f"'{name}' in set {index // repeat}, run {index % repeat}"
            assert_close(actual[name], array, settings.get("precision", "fp32"), label)
