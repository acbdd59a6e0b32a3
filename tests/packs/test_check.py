"""`mini-infer check`: each check can fail, and our own packs pass."""

import functools

import numpy as np
import pytest
from pack_support import example, findings, fixture, passed
from support import (
    PACK_DIR,
    PREFIX,
    SANITIZER,
    cli,
    expected_outputs,
    make_model,
    needs_gpu,
    node,
    randn,
    write_case,
)
from support.control_flow import branch, loop

FAULTS = [
    ("faulty::ReadsHalfAsFloat", "formats", "float16 linear to float16 linear"),
    ("faulty::IgnoresLayout", "formats", "channels_last"),
    ("Relu", "peer", "disagrees with the pack cpu_basic"),
    ("faulty::WritesBeforeOutput", "guards", "4 bytes before output 0"),
    ("faulty::OverrunsWorkspace", "guards", "past the end of its workspace"),
    ("faulty::Accumulates", "unwritten", "leaves an output unwritten, or reads it first"),
    ("faulty::TrustsWorkspace", "unwritten", "reads workspace"),
    ("faulty::ReadsPastInput", "unwritten", "reads outside an input"),
    ("faulty::ChangesInput", "inputs", "changes input 0"),
    ("faulty::KeepsAddress", "addresses", "at other addresses"),
    ("faulty::PromisesMore", "shapes", "is [421], or 1684 bytes, but the plugin writes 1680"),
    ("faulty::NeverAllocates", "runs", "does not allocate output 0"),
    ("faulty::GuessesOpenSize", "resizing", "if it is open"),
    ("faulty::KeepsLastSize", "resizing", "configured for two sizes"),
    ("faulty::SumsNothingBadly", "empty", "emptied to float32[0, 5, 7, 6]"),
    # TSan sees the race before the validator can, and ends the process.
    (
        "faulty::SharesScratch",
        "clones",
        "status 66" if SANITIZER == "tsan" else "disturb each other",
    ),
    ("faulty::HasWrongTactic", "tactics", "the tactic fast"),
    ("faulty::ForgetsState", "serialization", "from its saved state"),
    ("faulty::IsNoView", "aliases", "offers a view"),
    ("faulty::CannotWorkInPlace", "aliases", "share memory"),
    ("faulty::Throws", "runs", "the widget is stuck"),
    ("faulty::Crashes", "runs", "crashed: Segmentation fault"),
    ("faulty::Exits", "runs", "ended the process"),
    ("faulty::Hangs", "runs", "hung"),
    ("faulty::HasNoSchema", "runs", "no loaded pack has a schema"),
]


@pytest.fixture(scope="module")
def faulty():
    return findings(fixture("faulty") / "faulty.so", "--timeout", 5, status=1)


def failure(report, subject, check):
    finding = report[str(subject), check]
    assert finding["outcome"] == "failed"
    return finding["message"]


@pytest.mark.parametrize(("subject", "check", "words"), FAULTS)
def test_each_fault_is_found(faulty, subject, check, words):
    assert words in failure(faulty, subject, check)


def test_a_sound_operator_passes_among_faulty_ones(faulty):
    outcomes = {each["outcome"] for (name, _), each in faulty.items() if name == "faulty::Sound"}
    assert outcomes == {"passed", "skipped"}
    assert "serialization" in passed(faulty, "faulty::Sound")


def test_a_false_promise_of_graph_safety_is_found():
    report = findings(fixture("faulty_toy") / "faulty_toy.so", status=1)
    assert "cannot be recorded" in failure(report, "faulty::Waits", "recording")
    assert "a replay on new data is wrong" in failure(report, "faulty::BypassesStream", "recording")


@pytest.mark.parametrize(
    ("quirk", "check", "words"),
    [
        ("crashes_on_load", "load", "crashed"),
        ("crashes_on_unload", "unload", "crashed"),
        ("fails_late", "load", "the licence has expired"),
    ],
)
def test_faults_of_the_whole_pack_are_found(quirk, check, words):
    pack = fixture(f"quirk_{quirk}") / f"quirk_{quirk}.so"
    assert words in failure(findings(pack, status=1), pack, check)


def test_what_is_no_pack_is_refused(tmp_path):
    assert "expected a pack's file" in cli("check", tmp_path / "none.so", status=1).stderr
    (tmp_path / "text.so").write_text("not a library")
    assert "FAIL" in cli("check", tmp_path / "text.so", status=1).stdout


def case_of(folder, model, inputs):
    return write_case(folder, model, [(inputs, expected_outputs(model, [inputs])[0])])


def test_a_case_finds_a_wrong_rewrite(tmp_path):
    case = case_of(tmp_path, make_model(node("Sigmoid", "x", "y"), {"x": [9]}), {"x": randn(9)})
    pack = fixture("wrong_rewrite") / "wrong_rewrite.so"
    report = findings(pack, "--case", case, status=1)
    assert failure(report, case, "answers").startswith("with rewrites")


def test_a_cases_nodes_are_checked_as_the_rewrites_leave_them(tmp_path):
    nodes = [
        node("Conv", "x w", "c", name="stem", pads=[1, 1, 1, 1]),
        node("Add", "c skip", "s"),
        node("Relu", "s", "y"),
    ]
    inputs = {"x": randn(1, 19, 9, 10), "skip": randn(1, 21, 9, 10)}
    case = case_of(
        tmp_path, make_model(nodes, inputs, constants={"w": randn(21, 19, 3, 3)}), inputs
    )
    report = findings(PACK_DIR / "cpu_conv.so", "--case", case)
    assert {"guards", "aliases", "tactics"} <= passed(report, "(mini_infer.cpu::FusedConv)")


@pytest.mark.parametrize(
    "control",
    [
        branch("flag", "y", [node("Neg", "a", "then")], [node("Abs", "a", "otherwise")]),
        loop("turns flag a", "y", [node("Neg", "value", "next")], "value", "next"),
        branch(
            "flag",
            "y",
            [node("Neg", "a", "then")],
            [node("ReduceSum", "a", "otherwise", keepdims=0)],
        ),
    ],
    ids=["If", "Loop", "late rank"],
)
def test_a_case_with_control_flow(tmp_path, control):
    inputs = {
        "x": randn(6),
        "flag": np.bool_(True),
        "turns": np.int64(3),
    }
    nodes = [node("Tanh", "x", "a"), control, node("Exp", "y", "z")]
    model = make_model(nodes, inputs)
    case = case_of(tmp_path, model, inputs)

    report = findings(example("plain_c") / "custom_hard_shrink.so", "--case", case)
    assert {"answers", "nodes"} <= passed(report, str(case))


def our_packs():
    for pack in sorted([*PACK_DIR.glob("*.so"), *PREFIX.glob("examples/packs/*/*.so")]):
        yield pytest.param(pack, id=pack.stem, marks=[needs_gpu] if "cuda" in pack.stem else [])


@functools.cache
def report_on(pack):
    return findings(pack)


@pytest.mark.parametrize("pack", list(our_packs()))
def test_our_packs_pass(pack):
    assert passed(report_on(pack), pack.name) == {"load", "unload"}


def test_every_check_applies_to_some_example():
    assert {"peer", "tactics", "resizing", "empty", "clones"} <= passed(
        report_on(example("acme_conv") / "acme_conv.so"), "Conv"
    )
    toy = report_on(example("toy_device") / "toy_device.so")
    assert {"aliases", "recording"} <= passed(toy, "Relu")
    assert {"memory", "events", "replay"} <= passed(toy, "the device toy")
