"""Runs the node cases of ONNX's conformance suite. See docs/conformance.md.

The exit status is 1 if Mini-Infer gives a wrong answer.
"""

import argparse
import re
import signal
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context
from typing import Any

import onnx
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

ORDINARY_TYPES = {
    onnx.TensorProto.DataType.Value(name)
    for name in (
        *("FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL"),
        *("INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"),
    )
}

# These expect the very numbers that NumPy's generator drew.
PARTICULAR_DRAWS = re.compile(r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)")

# These expect an answer that is off, and that ONNX Runtime does not give either. The pool counts
# what lies beyond the padding. The transforms have NumPy's rounding noise where zero is exact.
DISPUTED = re.compile(
    r"test_(averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    r"|dft_inverse(_opset19)?)"
)

SECONDS_TO_HANG = 20

Runnable = Callable[[list[Any]], Sequence[Any]]


@dataclass
class Outcome:
    verdict: str  # "passed", "refused", "wrong", "crashed", "other draws" or "disputed"
    reason: str = ""


@cache
def node_cases() -> list[TestCase]:
    # Some cases overflow or divide by zero on purpose.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return list(load_model_tests(kind="node"))


def model_of(case: TestCase) -> onnx.ModelProto:
    assert case.model is not None
    return case.model


def is_ordinary(case: TestCase) -> bool:
    """In the default domain, with only tensors of ordinary types as inputs and outputs."""
    graph = model_of(case).graph
    return not any(node.domain for node in graph.node) and all(
        value.type.tensor_type.elem_type in ORDINARY_TYPES
        for value in [*graph.input, *graph.output]
    )


def is_other(case: TestCase) -> bool:
    """On tensors of other types, or in another domain than the default and that of training."""
    graph = model_of(case).graph
    return (
        not is_ordinary(case)
        and not any("training" in node.domain for node in graph.node)
        and all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output])
    )


def open_mini_infer(model: onnx.ModelProto, **settings: Any) -> Runnable:
    import mini_infer.backend

    return mini_infer.backend.prepare(model, log_level="error", **settings).run


def open_onnx_runtime(model: onnx.ModelProto) -> Runnable:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [item.name for item in session.get_inputs()]
    return lambda inputs: list(session.run(None, dict(zip(names, inputs, strict=True))))


def as_python(value: Any) -> Any:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def tensors_of(values: Sequence[Any]) -> list[Any]:
    """ONNX's runner cannot compare a sequence that holds a scalar."""
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def kind_of_difference(name: str) -> str:
    if PARTICULAR_DRAWS.fullmatch(name):
        return "other draws"
    return "disputed" if DISPUTED.fullmatch(name) else "wrong"


def judge(case: TestCase, open_model: Callable[..., Runnable], **settings: Any) -> Outcome:
    """Compares as ONNX's own runner does, with the case's own tolerances."""
    try:
        run = open_model(model_of(case), **settings)
        for inputs, outputs in case.data_sets or []:
            actual = run([as_python(value) for value in inputs])
            expected = [as_python(value) for value in outputs]
            Runner.assert_similar_outputs(
                tensors_of(expected), tensors_of(actual), rtol=case.rtol, atol=case.atol
            )
    except AssertionError as error:
        return Outcome(kind_of_difference(case.name), " ".join(str(error).split()))
    except Exception as error:
        return Outcome("refused", f"{type(error).__name__}: {' '.join(str(error).split())}")
    return Outcome("passed")


def judge_by_index(index: int, open_model: Callable[..., Runnable], **settings: Any) -> Outcome:
    signal.alarm(SECONDS_TO_HANG)
    return judge(node_cases()[index], open_model, **settings)


def judge_apart(
    indices: Sequence[int], open_model: Callable[..., Runnable], **settings: Any
) -> Iterator[Outcome]:
    """In a child process, so that a crash or a hang costs one case."""
    child = ProcessPoolExecutor(1, get_context("fork"))
    for index in indices:
        try:
            yield child.submit(judge_by_index, index, open_model, **settings).result()
        except BrokenProcessPool:
            yield Outcome("crashed")
            child = ProcessPoolExecutor(1, get_context("fork"))
    child.shutdown()


def summary(outcomes: Sequence[Outcome]) -> str:
    counts = Counter(outcome.verdict for outcome in outcomes)
    passed = counts.pop("passed", 0)
    others = "".join(f", {count} {verdict}" for verdict, count in counts.most_common())
    return f"{passed} of {len(outcomes)} passed ({passed / max(len(outcomes), 1):.1%}){others}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only cases whose name matches")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--onnx-runtime", action="store_true", help="run it instead, on the CPU")
    parser.add_argument("--verbose", action="store_true", help="print every case, with its reason")
    args = parser.parse_args()

    cases = {i: case for i, case in enumerate(node_cases()) if re.search(args.pattern, case.name)}
    outcomes = (
        judge_apart(list(cases), open_onnx_runtime)
        if args.onnx_runtime
        else judge_apart(list(cases), open_mini_infer, device=args.device)
    )
    results = []
    for case, outcome in zip(cases.values(), outcomes, strict=True):
        results.append((case, outcome))
        if args.verbose or outcome.verdict not in ("passed", "refused"):
            print(f"{case.name}: {outcome.verdict} {outcome.reason[:400]}", flush=True)
    print(f"onnx {onnx.__version__}")
    print("ordinary cases:", summary([outcome for case, outcome in results if is_ordinary(case)]))
    print("other cases:", summary([outcome for case, outcome in results if is_other(case)]))
    print("all node cases:", summary([outcome for _, outcome in results]))

    failed = any(outcome.verdict in ("wrong", "crashed") for _, outcome in results)
    sys.exit(1 if failed and not args.onnx_runtime else 0)


if __name__ == "__main__":
    main()
