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
    refusal,
    write_case,
)
from support.control_flow import branch, loop

EXAMPLE_NODE = "node 'HasAnExample_1' (faulty::HasAnExample)"


def race(words):
    """TSan may see it before the validator can, and then ends the process."""
    return "" if SANITIZER == "tsan" else f"it has a race: {words}"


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
    ("faulty::SharesScratch", "clones", race("clones that run at once")),
    ("faulty::TasksShareScratch", "threads", race("its tasks disturb each other")),
    ("faulty::TasksShareASum", "threads", race("its tasks disturb each other")),
    ("faulty::ReadsEarlierTask", "threads", "it has a race: its result depends on the order"),
    ("faulty::DropsLastShare", "threads", "another result on 4 threads than on one"),
    ("faulty::HasNoExample", "tried", "as an example in the pack or with --case"),
    (f"the example rows_of_17: {EXAMPLE_NODE}", "guards", "4 bytes past the end of output 0"),
    ("the example rows_of_16", "model", "rows must have 17 elements"),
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


def failed(report, subject):
    return {
        key[1] for key, each in report.items() if key[0] == subject and each["outcome"] == "failed"
    }


@pytest.mark.parametrize(("subject", "check", "words"), FAULTS)
def test_each_fault_is_found(faulty, subject, check, words):
    assert words in failure(faulty, subject, check)


def test_a_sound_operator_passes_among_faulty_ones(faulty):
    outcomes = {each["outcome"] for (name, _), each in faulty.items() if name == "faulty::Sound"}
    assert outcomes == {"passed", "skipped"}
    assert "serialization" in passed(faulty, "faulty::Sound")


def test_a_race_fails_no_other_check(faulty):
    assert "threads" in passed(faulty, "faulty::SoundOnThreads")
    for racy in ("TasksShareScratch", "TasksShareASum", "ReadsEarlierTask"):
        assert failed(faulty, f"faulty::{racy}") == {"threads"}
    assert failed(faulty, "faulty::SoundOnThreads") == set()


def test_no_other_fault_is_called_a_race(faulty):
    blamed = {subject for (subject, _), each in faulty.items() if "a race" in each["message"]}
    assert blamed <= {subject for subject, check, _ in FAULTS if check in ("clones", "threads")}


def test_what_was_not_tried_fails_unless_that_is_allowed(faulty):
    assert ("faulty::HasAnExample", "tried") not in faulty

    pack = fixture("wrong_rewrite") / "wrong_rewrite.so"
    untried = "the rewrite misspell_pattern at Exp"
    assert findings(pack, "--allow-untried", status=1)[untried, "tried"]["outcome"] == "skipped"
    assert f"FAIL  {untried} (tried): it never fired" in cli("check", pack, status=1).stdout


REWRITE_FAULTS = [
    ("take_sigmoid_for_tanh at Sigmoid", "answers", "in a made-up node of float32[2, 5, 7, 6]: it"),
    ("cancel_quotient at Div", "edges", "with 0 in the input 'input_0': it changes the answer"),
    ("ignore_exponent at Pow", "edges", "with 0 as the constant"),
    ("misspell_pattern at Exp", "tried", "it never fired"),
    ("change_type at Sin", "tried", "its patch was refused: the type or shape of"),
    ("decompose at Softsign", "answers", "it changes the answer"),
]


@pytest.mark.parametrize(("rewrite", "check", "words"), REWRITE_FAULTS)
def test_each_fault_of_a_rewrite_is_found(rewrite, check, words):
    report = report_on(fixture("wrong_rewrite") / "wrong_rewrite.so", status=1)
    assert words in failure(report, f"the rewrite {rewrite}", check)
    assert passed(report, "the rewrite sound at Neg") == {"runs", "fires", "answers", "edges"}


@pytest.mark.parametrize(
    ("after", "evidence"),
    [
        ([node("Relu", "a", "y")], "the output 'y' is float32[2, 4], where the case has"),
        ([node("Relu", "a", "b"), node("Add", "b w", "y", name="sum")], "node 'sum' (Add): "),
    ],
)
def test_a_wrong_shape_rule_is_blamed_on_its_own_node(tmp_path, after, evidence):
    nodes = [node("Half", "x", "a", domain="faulty", name="half"), *after]
    model = make_model(nodes, {"x": [2, 12]}, constants={"w": randn(6)})
    case = write_case(tmp_path, model, [({"x": randn(2, 12)}, {"y": randn(2, 6)})])

    report = findings(fixture("wrong_rewrite") / "wrong_rewrite.so", "--case", case, status=1)
    message = failure(report, f"{case}: node 'half' (faulty::Half)", "rule")
    assert message.startswith(f"its shape rule gives float32[2, 4], and then {evidence}")


def test_a_model_that_does_not_plan_names_the_shape_rule_before_the_failure():
    nodes = [node("Half", "x", "a", domain="faulty", name="half"), node("Add", "a w", "y")]
    model = make_model(nodes, {"x": [2, 12]}, constants={"w": randn(6)})
    message = refusal(model, pack_dirs=[fixture("wrong_rewrite")])
    assert "the shape rule of node 'half' (faulty::Half) in the pack wrong_rewrite" in message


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
    report = findings(PACK_DIR / "cpu_conv.so", "--case", case, "--allow-untried")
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


def test_the_nodes_in_a_body_are_checked(tmp_path):
    shrink = node("HardShrink", "x", "then", domain="custom", name="inner")
    choice = branch("flag", "y", [shrink], [node("Neg", "x", "otherwise")])
    inputs = {"x": randn(6), "flag": np.bool_(False)}
    model = make_model(choice, inputs)
    model.opset_import.add(domain="custom", version=1)
    case = write_case(tmp_path, model, [(inputs, {"y": -inputs["x"]})])

    report = findings(example("plain_c") / "custom_hard_shrink.so", "--case", case)
    assert "guards" in passed(report, "node 'inner' (custom::HardShrink)")


def our_packs():
    for pack in sorted([*PACK_DIR.glob("*.so"), *PREFIX.glob("examples/packs/*/*.so")]):
        yield pytest.param(pack, id=pack.stem, marks=[needs_gpu] if "cuda" in pack.stem else [])


@functools.cache
def report_on(pack, status=0):
    # Most stock packs bring no examples: their own tests try what no made-up node does.
    lacks_examples = pack.parent == PACK_DIR and pack.stem != "detection_ops"
    return findings(pack, *(["--allow-untried"] if lacks_examples else []), status=status)


@pytest.mark.parametrize("pack", list(our_packs()))
def test_our_packs_pass(pack):
    assert passed(report_on(pack), pack.name) == {"load", "unload"}


def test_a_decomposition_is_compared_with_the_kernel():
    subject = "the rewrite decompose at mmdeploy::MMCVMultiScaleDeformableAttention"
    assert {"answers", "edges"} <= passed(report_on(PACK_DIR / "detection_ops.so"), subject)


def test_every_check_applies_to_some_example():
    assert {"peer", "tactics", "resizing", "empty", "clones"} <= passed(
        report_on(example("acme_conv") / "acme_conv.so"), "Conv"
    )
    toy = report_on(example("toy_device") / "toy_device.so")
    assert {"aliases", "recording"} <= passed(toy, "Relu")
    assert {"memory", "events", "replay"} <= passed(toy, "the device toy")
