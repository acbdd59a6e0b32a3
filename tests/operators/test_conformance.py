"""ONNX's node cases, through `mini_infer.backend`."""

import re
from pathlib import Path

import conformance
import pytest
from support import assert_close, needs_gpu

from mini_infer import Error

LOWEST_SHARE = 0.97

# On CUDA these run node by node. docs/conformance.md says how that differs.
ROUNDS_AS_SPELLED = re.compile(
    r"test_(attention_4d_causal_fp16|logsoftmax_small_log_probability_float64_axis_-?\d)"
    r"_expanded(_ver18)?"
)

_lines = (Path(__file__).parent / "known_refusals.txt").read_text().splitlines()
KNOWN_REFUSALS = {line for line in _lines if line and not line.startswith("#")}


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def outcomes(device):
    return {
        case.name: conformance.judge(case, conformance.open_mini_infer, device=device)
        for case in conformance.node_cases()
    }


def reasons(outcomes, verdict):
    return {name: one.reason for name, one in outcomes.items() if one.verdict == verdict}


def test_no_answer_is_wrong(outcomes, device):
    wrong = reasons(outcomes, "wrong")
    if device == "cuda" and wrong and all(map(ROUNDS_AS_SPELLED.fullmatch, wrong)):
        pytest.xfail("their steps do not round as the expected values did")
    assert wrong == {}


def test_disputed_cases_have_onnx_runtimes_answers(outcomes):
    for case in conformance.node_cases():
        if outcomes[case.name].verdict == "disputed":
            inputs = case.data_sets[0][0]
            (expected,) = conformance.open_onnx_runtime(case.model)(inputs)
            assert_close(conformance.open_mini_infer(case.model)(inputs)[0], expected)


def test_only_known_cases_are_refused(outcomes):
    refused = reasons(outcomes, "refused")
    assert {name: refused[name] for name in refused.keys() - KNOWN_REFUSALS} == {}


def test_a_case_that_runs_leaves_the_known_refusals(outcomes):
    assert KNOWN_REFUSALS - reasons(outcomes, "refused").keys() == set()


def test_a_refusal_is_the_engines_own_error(outcomes):
    refused = reasons(outcomes, "refused")
    ours = tuple(f"{kind.__name__}: " for kind in [Error, *Error.__subclasses__()])
    assert {name: why for name, why in refused.items() if not why.startswith(ours)} == {}


def test_nearly_all_cases_of_other_types_and_domains_pass(outcomes):
    others = [case.name for case in conformance.node_cases() if conformance.is_other(case)]
    assert len(reasons(outcomes, "passed").keys() & others) >= LOWEST_SHARE * len(others)


def test_nearly_all_ordinary_cases_pass(outcomes):
    ordinary = [case.name for case in conformance.node_cases() if conformance.is_ordinary(case)]
    passed = reasons(outcomes, "passed").keys() & ordinary
    assert len(passed) >= LOWEST_SHARE * len(ordinary)
