"""What general fusion does before anything runs, which a stand-in for the GPU is enough for."""

import random

import formula_cases as cases
import pytest
from support import PREFIX, ints, make_model, node, operators, randn, verify, write_case

RUNTIME = PREFIX / "tests/packs/libpretended_gpu.so"
pytestmark = pytest.mark.skipif(not RUNTIME.exists(), reason="no CUDA packs were built")


@pytest.fixture
def pretending(tmp_path):
    env = {"LD_PRELOAD": str(RUNTIME), "MINI_INFER_KERNEL_CACHE": str(tmp_path / "kernels")}
    return {"device": "cuda", "env": env}


@pytest.mark.parametrize("build", [cases.shifted_windows, cases.residual_norm])
def test_a_whole_block_is_one_step_that_is_compiled_while_planning(build, pretending, tmp_path):
    assert operators(build(), **pretending) == ["Formula"]
    assert len(list((tmp_path / "kernels").iterdir())) == 1


def test_layers_that_differ_in_size_share_a_kernel_and_a_later_process_finds_it(
    pretending, tmp_path
):
    def kernels_after(channels):
        assert operators(cases.dense_layer(channels), **pretending) == ["Formula"]
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "kernels").iterdir()}

    first = kernels_after([64, 32])
    assert first and kernels_after([128, 16]) == first


def test_a_sine_is_not_repeated_for_a_broadcast(pretending):
    nodes = [node("Sin", "angles", "sines"), node("Mul", "x sines", "y")]
    for rows, steps in [(1, ["Sin", "Mul"]), (100, ["Formula"])]:
        model = make_model(nodes, {"angles": [rows, 8], "x": [100, 8]})
        assert operators(model, **pretending) == steps


def test_rows_are_not_mixed_after_they_are_reduced(pretending):
    nodes = [node("Softmax", "x", "a"), node("Reshape", "a shape", "b"), node("Abs", "b", "y")]
    model = make_model(nodes, {"x": [6, 400]}, constants={"shape": ints([400, 6])})
    assert operators(model, **pretending) == ["Softmax", "Reshape", "Abs"]


def test_damaged_fields_are_refused_or_planned_but_never_crash(pretending, tmp_path):
    term = cases.term
    terms = [
        term(cases.INPUT, [4, 6]),
        term(cases.NUMBER, []),
        term(cases.TRANSPOSE, [6, 4], operands=[0], steps=[1, 0]),
        term(cases.RESHAPE, [3, 8], operands=[2]),
        term(cases.SLICE, [2, 8], operands=[3], steps=[1, 1], starts=[1, 0]),
        term(cases.PAD, [3, 8], operands=[4, 1], starts=[1, 0]),
        term(cases.CONCAT, [6, 8], operands=[3, 5], starts=[0, 3]),
        term(cases.GATHER, [8], operands=[6, 1]),
        term(cases.REDUCE, [6, 1], function="Max", code=1, operands=[6]),
        term(cases.FUNCTION, [6, 8], function="Add", operands=[7, 8]),
    ]
    feeds = {"x": randn(4, 6)}
    assert operators(cases.formula_model(terms, feeds), **pretending) == ["Formula"]

    dice = random.Random(1)
    folders = []
    for index in range(200):
        model = cases.formula_model(terms, feeds)
        codes = model.graph.node[0].attribute[0].ints
        for _ in range(dice.randint(1, 2)):
            codes[dice.randrange(len(codes))] = dice.choice([-1, 0, 1, 2, 3, 5, 9, 2**40, -(2**63)])
        folders.append(write_case(tmp_path / str(index), model, [(feeds, {"y": randn(6, 8)})]))

    # Nothing can run here, so each fails at last. But each must fail in words.
    report = verify(*folders, status=1, **pretending)
    assert len(report["cases"]) == len(folders)
    for words in ["does not describe a formula", "of the formula is invalid", "does not fit"]:
        assert words in str(report)
