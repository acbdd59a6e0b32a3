"""The profiler's table, trace and page. No test depends on how long anything takes."""

import itertools
import json
from html.parser import HTMLParser

import onnx
import pytest
from support import PREFIX, cli, cli_json, make_model, node, randn

HOSTILE = """</title></svg><script>alert("x")</script><img src=x onerror='y'>&amp;"""


@pytest.fixture
def model(tmp_path):
    nodes = [
        node("MatMul", ["x", "w"], [HOSTILE], name=HOSTILE),
        node("Softmax", [HOSTILE], ["y"], name="last"),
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
