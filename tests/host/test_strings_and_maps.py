"""Strings and maps on their way through Python, the command line, plan files and control flow."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import PACK_DIR, PREFIX, cli, cli_json, ints, make_model, node, run, verify, write_case
from support.beside_ort import assert_same, session, strings
from support.control_flow import body, branch, loop

import mini_infer

WORDS = strings(["é", ""], ["a\0b", 'say "\x1b"'], ["日本語" * 40, "x"])
ML = {"domain": "ai.onnx.ml"}


def greeting():
    nodes = [node("StringConcat", "x end", "joined"), node("Transpose", "joined", "y")]
    return make_model(nodes, {"x": (object, ["n", 2])}, constants={"end": strings("!", "")})


def greeted(x):
    return (x + strings("!", "")).T


def map_to_maps():
    """From {"a": 1, "b": 2} to [{"first": 2, "é": 1}]."""
    nodes = [
        node("DictVectorizer", "x", "row", string_vocabulary=["a", "b"], **ML),
        node("ZipMap", "row", "y", classlabels_strings=["é", "first"], **ML),
    ]
    model = make_model(nodes, {})
    scalar = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    declared = helper.make_map_type_proto(TensorProto.STRING, scalar)
    model.graph.input.append(helper.make_value_info("x", declared))
    return model


@pytest.fixture(params=["model", "plan"])
def saved(request, tmp_path):
    """Turns a model into the path of a model file, or of a plan file."""

    def save(model):
        onnx.save(model, path := tmp_path / "model.onnx")
        if request.param == "plan":
            cli("build", path, "-o", path := tmp_path / "model.plan")
        return path

    return save


def test_python_takes_every_form_of_strings():
    opened = session(greeting())
    plain = strings(["é", ""], ["b", "c"])
    for x in plain, plain.astype(str), plain.tolist(), np.char.encode(plain.astype(str)):
        assert_same(opened.run(None, {"x": x}), [greeted(plain)])
    assert opened.get_inputs()[0].type == "tensor(string)"


def test_results_outlast_later_runs_and_the_session(saved):
    opened = mini_infer.InferenceSession(saved(greeting()))
    feeds = [WORDS, WORDS[:0], WORDS[::-1, ::-1], strings(["\udcff", "no UTF-8"])]
    results = [opened.run(None, {"x": x})[0] for x in feeds]
    del opened
    assert_same(results, [greeted(x) for x in feeds])


def test_python_takes_and_gives_dicts(saved):
    opened = mini_infer.InferenceSession(saved(map_to_maps()))
    assert opened.get_inputs()[0].type == "map(string,tensor(float))"
    assert opened.get_outputs()[0].type == "seq(map(string,tensor(float)))"

    assert opened.run(None, {"x": {"b": 2, "a": 1.5, "c": 3}}) == [[{"first": 2, "é": 1.5}]]
    assert opened.run(None, {"x": {}}) == [[{"first": 0, "é": 0}]]
    for wrong in {1: 2.0}, {"a": "b"}, np.zeros(2):
        with pytest.raises(mini_infer.Error, match="input 'x'"):
            opened.run(None, {"x": wrong})


def test_the_command_reads_and_writes_strings(saved, tmp_path):
    path = saved(greeting())
    assert run(path, {"x": WORDS})["y"].tolist() == greeted(WORDS).tolist()

    for stored in WORDS.astype(str), np.asfortranarray(WORDS.astype(">U200")):
        np.save(tmp_path / "x.npy", stored)
        (y,) = cli_json("run", path, "--input", tmp_path / "x.npy")["runs"][0]["outputs"]
        assert y["values"] == greeted(WORDS).ravel().tolist()

    shown = cli("run", path, "--input", tmp_path / "x.npy").stdout
    assert '"é!"' in shown
    assert "\x1b" not in shown


def test_the_command_reads_and_writes_maps(saved, tmp_path):
    path = saved(map_to_maps())
    np.savez(tmp_path / "x.npz", keys=["b", "a"], values=np.float32([2, 1]))
    given = ["--input", f"x={tmp_path / 'x.npz'}"]

    (y,) = cli_json("run", path, *given)["runs"][0]["outputs"]
    assert (y["keys"], y["values"]) == (["first", "é"], [2, 1])

    cli("run", path, *given, "--set", f"outputs.y.file={tmp_path / 'y.jsonl'}")
    line = json.loads((tmp_path / "y.jsonl").read_text())
    assert (line["keys"], line["values"]) == (["first", "é"], [2, 1])


@pytest.mark.parametrize("command", ["inspect", "bench", "profile", "compare"])
@pytest.mark.parametrize("make", [greeting, map_to_maps])
def test_every_command_takes_them(tmp_path, command, make):
    onnx.save(make(), tmp_path / "model.onnx")
    options = ["--seconds", 0.01] if command == "bench" else []
    assert cli_json(command, tmp_path / "model.onnx", *options)


def test_they_stay_on_the_host_in_a_plan_for_a_device(tmp_path):
    nodes = [
        node("Cast", "x", "numbers", to=TensorProto.FLOAT),
        node("Relu", "numbers", "scores"),
        node("Cast", "scores", "texts", to=TensorProto.STRING),
        node("ZipMap", "scores", "maps", classlabels_strings=["a", "b"], **ML),
    ]
    x = strings(["-1", "2.5"])
    model = make_model(nodes, {"x": x}, "texts maps")
    toy = {"device": "toy", "pack_dirs": [PREFIX / "examples/packs/toy_device"]}
    expected = [strings(["0", "2.5"]), [{"a": 0.0, "b": 2.5}]]
    assert_same(session(model, **toy).run(None, {"x": x}), expected)

    onnx.save(model, tmp_path / "model.onnx")
    cli("bench", tmp_path / "model.onnx", "--seconds", 0.01, "--output-dir", tmp_path, **toy)
    assert np.load(tmp_path / "maps.npy").shape == (1, 2)


def test_verify_compares_the_text(tmp_path):
    y = greeted(WORDS)
    verify(write_case(tmp_path / "right", greeting(), [({"x": WORDS}, {"y": y})]))

    y[1, 2] = "z"
    wrong = write_case(tmp_path / "wrong", greeting(), [({"x": WORDS}, {"y": y})])
    assert "element 5 is 'x', not 'z'" in str(verify(wrong, status=1))


def test_strings_in_a_loop_that_branches(saved):
    count = [
        node("Cast", "turn", "digits", to=TensorProto.STRING),
        node("StringConcat", "text digits", "counted"),
    ]
    steps = [
        node("Mod", "turn two", "rest"),
        node("Cast", "rest", "is_odd", to=TensorProto.BOOL),
        branch("is_odd", "next", [node("StringConcat", "text mark", "marked")], count),
        node("Identity", "next", "kept"),
    ]
    repeat = loop("n _ x", "y all", steps, "text", "next kept", two=ints(2), mark=strings("é"))
    model = make_model(repeat, {"n": ints(0), "x": (object, [2])})

    y, every = mini_infer.InferenceSession(saved(model)).run(
        None, {"n": ints(3), "x": strings("a", "")}
    )
    assert_same(every, strings(["a0", "0"], ["a0é", "0é"], ["a0é2", "0é2"]))
    assert_same(y, every[-1])


def test_strings_in_a_scan_and_a_sequence():
    twice = body([node("StringConcat", "row row", "double")], "row", "double")
    nodes = [
        node("Scan", "x", "doubled", body=twice, num_scan_inputs=1),
        node("SplitToSequence", "doubled", "rows", keepdims=0),
        node("SequenceAt", "rows last", "y"),
    ]
    model = make_model(nodes, {"x": WORDS}, "rows y", constants={"last": ints(-1)})
    assert_same(session(model).run(None, {"x": WORDS}), [list(WORDS * 2), WORDS[-1] * 2])


@pytest.mark.parametrize("scores", ["x", "constant"])
def test_a_map_comes_out_of_a_branch(saved, scores):
    def zipped(output, labels):
        return [node("ZipMap", scores, output, classlabels_strings=labels, **ML)]

    choice = branch("c", "y", zipped("one", ["a", "b"]), zipped("other", ["z", "y"]))
    x = np.float32([[1, 2]])
    model = make_model(choice, {"c": np.bool_(True), "x": x}, constants={"constant": x})
    model.opset_import.add(domain="ai.onnx.ml", version=1)

    opened = mini_infer.InferenceSession(saved(model))
    assert opened.run(None, {"c": np.array(True), "x": x}) == [[{"a": 1, "b": 2}]]
    assert opened.run(None, {"c": np.array(False), "x": x}) == [[{"y": 2, "z": 1}]]


@pytest.mark.parametrize("source", ["x", "kept"])
def test_the_width_of_a_maps_scores_is_checked_in_each_run(source):
    nodes = [
        node("Compress", "x keep", "kept", axis=1),
        node("ZipMap", source, "y", classlabels_int64s=[1, 2], **ML),
    ]
    opened = session(make_model(nodes, {"x": ["n", "width"], "keep": (bool, ["flags"])}))
    feed = {"x": np.float32([[3, 4]]), "keep": np.ones(2, bool)}
    assert opened.run(None, feed) == [[{1: 3, 2: 4}]]
    with pytest.raises(mini_infer.Error, match="a score for each label"):
        opened.run(None, {"x": np.float32([[3]]), "keep": np.ones(1, bool)})


def test_constant_strings_are_folded_and_moved(saved):
    nodes = [
        node("Cast", "numbers", "digits", to=TensorProto.STRING),
        node("Concat", "digits words", "all", axis=0),
        node("Gather", "all x", "chosen"),
        node("Equal", "chosen seven", "is_seven"),
        node("Where", "is_seven words chosen", "y"),
    ]
    constants = {"numbers": ints([7, -1]), "words": strings("é"), "seven": strings("7")}
    model = make_model(nodes, {"x": ints([1, 0, 2])}, constants=constants)
    assert run(saved(model), {"x": ints([1, 0, 2])})["y"].tolist() == ["-1", "é", "é"]


def test_text_counts_against_the_memory_limit():
    doubling = loop("n _ x", "y", [node("StringConcat", "text text", "next")], "text", "next")
    opened = session(make_model(doubling, {"n": ints(0), "x": strings("a")}), memory_limit="20MB")
    with pytest.raises(mini_infer.Error, match="memory_limit"):
        opened.run(None, {"n": ints(60), "x": strings("a")})
    assert_same(opened.run(None, {"n": ints(2), "x": strings("a")}), [strings("aaaa")])


def test_check_tries_strings(tmp_path):
    case = write_case(tmp_path / "case", greeting(), [({"x": WORDS}, {"y": greeted(WORDS)})])
    checks = cli_json("check", PACK_DIR / "cpu_text.so", "--case", case, "--allow-untried")[
        "checks"
    ]
    checks += cli_json("check", PACK_DIR / "onnx_ml.so", "--allow-untried")["checks"]

    passed = {(each["subject"], each["check"]) for each in checks if each["outcome"] == "passed"}
    for subject in "StringConcat", "Equal", "StringSplit":
        assert {(subject, "guards"), (subject, "unwritten"), (subject, "clones")} <= passed
