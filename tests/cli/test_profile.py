"""The profiler's table, trace and page. No test depends on how long anything takes."""

import itertools
import json
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
from support import PREFIX, cli, cli_json, ints, make_model, node, randn
from support.control_flow import branch, loop

HOSTILE = """</title></svg><script>alert("x")</script><img src=x onerror='y'>&amp;"""


@pytest.fixture
def model(tmp_path):
    nodes = [
        node("MatMul", ["x", "w"], [HOSTILE], name=HOSTILE),
        node("Softmax", [HOSTILE], ["y"], name="last", axis=0),
    ]
    path = tmp_path / "<b>.onnx"
    onnx.save(make_model(nodes, {"x": ["rows", 48]}, constants={"w": randn(48, 32)}), path)
    return path


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_each_step_has_its_time_work_and_sources(model, target):
    report = cli_json("profile", model, "--dims", "rows=5", "--runs", 3, **target)
    product, softmax = (step for step in report["steps"] if step["kind"] == "operator")
    assert product["source_nodes"] == [HOSTILE]
    assert product["outputs"][0]["shape"] == [5, 32]
    assert product["flops"] == 2 * 5 * 48 * 32
    assert softmax["bytes"] == 2 * 5 * 32 * (4 if "32" in target["precision"] else 2)
    assert report["total_ms"] == pytest.approx(sum(step["ms"] for step in report["steps"]))
    assert "GFLOP/s" in cli("profile", model, "--runs", 1, **target).stdout


def test_the_trace_has_a_slice_for_each_step_in_order(model, tmp_path):
    report = cli_json("profile", model, "--runs", 1, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [event["name"] for event in slices] == [step["op"] for step in report["steps"]]
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(slices))


def test_the_page_stands_alone_and_names_stay_text(model, tmp_path):
    cli("profile", model, "--runs", 1, "--html", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert HOSTILE in page.text
    assert "<b>.onnx" in page.text
    assert "rect" in page.tags
    assert not {"script", "img", "link", "b"} & set(page.tags)


def test_the_page_shows_copies_and_the_devices_arena(tmp_path):
    toy = {"device": "toy", "pack_dirs": PREFIX / "examples/packs/toy_device"}
    nodes = [node("Relu", "x", "a"), node("Erf", "a", "b"), node("Relu", "b", "y")]
    onnx.save(make_model(nodes, {"x": [8]}), tmp_path / "model.onnx")
    cli("profile", tmp_path / "model.onnx", "--runs", 1, "--html", tmp_path / "page.html", **toy)

    text = Page(tmp_path / "page.html").text
    assert "(copy)" in text.partition("Conversions and copies")[2].partition("The arena")[0]
    assert "The arena in device memory" in text


def test_the_steps_of_bodies_are_shown_under_their_nodes(tmp_path, target):
    choice = branch("odd", "b", [node("Tanh", "p", "t")], [node("Erf", "p", "t")])
    nodes = [
        node("MatMul", "a w", "p", name="product"),
        node("Mod", "turn two", "rest"),
        node("Cast", "rest", "odd", to=onnx.TensorProto.BOOL),
        choice,
    ]
    constants = {"five": ints(5), "two": ints(2), "w": randn(8, 8), "yes": np.array(True)}
    path = tmp_path / "model.onnx"
    onnx.save(
        make_model(loop("five yes x", "y", nodes, "a", "b"), {"x": [3, 8]}, constants=constants),
        path,
    )

    files = ["--trace", tmp_path / "trace.json", "--html", tmp_path / "page.html"]
    report = cli_json("profile", path, "--runs", 1, *files, **target)
    (outer,) = (step for step in report["steps"] if step["op"] == "Loop")
    (product,) = (step for step in outer["body"] if step["source_nodes"] == ["product"])
    (inner,) = (step for step in outer["body"] if step["op"] == "If")
    assert (product["calls"], product["flops"]) == (5, 5 * 2 * 3 * 8 * 8)
    assert {s["op"]: s["calls"] for s in inner["body"] if s["kind"] == "operator"} == {
        "Erf": 3,
        "Tanh": 2,
    }

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = {event["name"]: event for event in events if event["ph"] == "X"}
    ends = {name: event["ts"] + event["dur"] for name, event in slices.items()}
    assert slices["Loop"]["ts"] <= slices["If"]["ts"] <= ends["If"] <= ends["Loop"]
    assert "Erf x3" in Page(tmp_path / "page.html").text
    assert "Tanh x2" in cli("profile", path, "--runs", 1, **target).stdout


@pytest.mark.parametrize("option", ["--html", "--trace"])
def test_a_report_never_replaces_the_model(model, option):
    before = model.read_bytes()
    cli("profile", model, "--runs", 1, option, model, status=2)
    assert model.read_bytes() == before
