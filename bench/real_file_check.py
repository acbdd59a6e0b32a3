"""Whether our answers for a real file agree with those of ONNX Runtime on the CPU.

An error is the relative L2 error of the worst output. A file agrees if its error is within 1e-4.
Rounding can make that impossible for any engine. Then one of two other rules applies, on the mean
over the sets of inputs, and the verdict names it:

  rounded   The file was quantised from a float model that is here too. Our answer is at most 1.2
            times as far from that model's as ONNX Runtime's is.
  unstable  Our error is at most twice as large as the change in ONNX Runtime's own answer when the
            last bit of each weight and input changes.

A model may be so unstable at one tensor that no wrong answer would show. Such a tensor is *pinned*:
both engines are given ONNX Runtime's value for it, and what leads only to it goes unchecked.
"""

import statistics
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cpu
import numpy as np
import numpy.typing as npt
import onnx
import onnxruntime
from measuring import Tensors
from real_file_list import RealFile

import mini_infer

TOLERANCE = cpu.TOLERANCES["fp32"]
UNSTABLE_MARGIN = 2
TRIALS = 3  # Sets of inputs for each file.

# A smaller constant may be one that must stay exact, such as an exponent or a scale for Resize.
SMALLEST_WEIGHT = 16

Model = Path | bytes
Answers = list[list[Any]]


@dataclass(frozen=True)
class Verdict:
    holds: bool
    error: float
    remarks: tuple[str, ...] = ()

    def __str__(self) -> str:
        details = "; ".join([f"{self.error:.1e}", *self.remarks])
        return f"{'yes' if self.holds else 'NO'} ({details})"


def distance(actual: Any, expected: Any) -> float:
    """Relative L2, and infinite for another type or shape, or for a NaN."""
    if isinstance(expected, dict):
        if actual.keys() != expected.keys():
            return np.inf
        return distance(*(np.array([one[key] for key in expected]) for one in (actual, expected)))
    if isinstance(expected, list):
        return max(map(distance, actual, expected)) if len(actual) == len(expected) else np.inf
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return np.inf

    expected = expected.astype(np.float64)
    error = np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def mean_distance(actual: Answers, expected: Answers) -> float:
    return statistics.fmean(map(distance, actual, expected))


def our_answers(model: Model, feeds: list[Tensors], device: str) -> Answers:
    session = mini_infer.InferenceSession(model, device=device)
    return [session.run(None, feed) for feed in feeds]


def oracle_answers(model: Model, feeds: list[Tensors]) -> Answers:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return [session.run(None, feed) for feed in feeds]


def nudged_answers(model: Model, feeds: list[Tensors]) -> Answers:
    """The oracle's, with each float but the whole numbers moved to one of its two neighbours."""
    random = np.random.default_rng(0)

    def nudged(array: npt.NDArray[Any]) -> npt.NDArray[Any]:
        if array.dtype != np.float32 or array.size < SMALLEST_WEIGHT:
            return array
        moved = np.nextafter(array, array * random.choice(np.array([0, 2], "f"), array.shape))
        return np.where(array == np.round(array), array, moved)

    proto = onnx.load_from_string(model) if isinstance(model, bytes) else onnx.load(model)
    for weight in proto.graph.initializer:
        array = nudged(onnx.numpy_helper.to_array(weight))
        weight.CopyFrom(onnx.numpy_helper.from_array(array, weight.name))
    feeds = [{name: nudged(array) for name, array in feed.items()} for feed in feeds]
    return oracle_answers(proto.SerializeToString(), feeds)


def pin(path: Path, names: tuple[str, ...], feeds: list[Tensors]) -> tuple[bytes, list[Tensors]]:
    """The model with these tensors as inputs, and the feeds with the oracle's values for them."""
    model = onnx.load(path)
    graph, first = model.graph, len(model.graph.output)
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    answers = oracle_answers(model.SerializeToString(), feeds)
    values = [dict(zip(names, answer[first:], strict=True)) for answer in answers]
    del graph.output[first:]

    for node in graph.node:
        node.output[:] = [f"{name} unused" if name in names else name for name in node.output]
    for name, array in values[0].items():
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(
            onnx.helper.make_tensor_value_info(name, element_type, [None] * array.ndim)
        )
    return model.SerializeToString(), [a | b for a, b in zip(feeds, values, strict=True)]


def judge(model: Model, feeds: list[Tensors], exact: Path | None, device: str) -> Verdict:
    ours, theirs = our_answers(model, feeds, device), oracle_answers(model, feeds)
    error = distance(ours, theirs)
    if error <= TOLERANCE or error == np.inf:
        return Verdict(error <= TOLERANCE, error)

    if exact:
        truth = oracle_answers(exact, feeds)
        rule, margin = "rounded", cpu.QUANTIZED_MARGIN
        ours_off, theirs_off = mean_distance(ours, truth), mean_distance(theirs, truth)
    else:
        rule, margin = "unstable", UNSTABLE_MARGIN
        ours_off = mean_distance(ours, theirs)
        theirs_off = mean_distance(nudged_answers(model, feeds), theirs)

    holds = ours_off <= margin * theirs_off < np.inf
    return Verdict(holds, error, (f"{rule}: {ours_off:.1e} against {theirs_off:.1e}",))


def check(file: RealFile, folder: Path, device: str = "cpu") -> Verdict:
    feeds = file.feeds(folder, TRIALS)
    path, exact = file.get(folder), file.exact.get(folder) if file.exact else None
    if not file.pinned:
        return judge(path, feeds, exact, device)

    (whole,) = our_answers(path, feeds[:1], device)
    if not all(np.isfinite(output).all() for output in whole):
        return Verdict(False, np.inf)
    verdict = judge(*pin(path, file.pinned, feeds), exact, device)
    return replace(verdict, remarks=(*verdict.remarks, "pinned"))
