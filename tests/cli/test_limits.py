"""Small files that ask for too much are refused, by the limits of docs/limits.md."""

import signal
import struct
import subprocess
import zlib

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import (
    PREFIX,
    ROOT,
    cli,
    ints,
    make_model,
    measures_memory,
    node,
    randn,
    refusal,
    run,
)
from support.control_flow import body, loop

CAP = {"memory_limit": "16 MB"}
X = {"x": np.float32([1])}


def sparse(elements):
    model = make_model(node("Add", "x s", "y"), X)
    values, indices = numpy_helper.from_array(X["x"], "s"), numpy_helper.from_array(ints([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [elements]))
    return model


def with_constant(op, inputs, **constants):
    return make_model(node(op, inputs, "y"), X, constants=constants)


def requests(elements):
    """Each way in which a few bytes can name that many elements."""
    root = int(elements**0.5)
    column = node("Expand", "x tall", "column")
    sides = {"tall": ints([root, 1]), "wide": ints([1, root])}
    return {
        "constant": with_constant("ConstantOfShape", "size", size=ints([elements])),
        "expand": with_constant("Expand", "x size", size=ints([elements])),
        "tile": with_constant("Tile", "x size", size=ints([elements])),
        "pad": with_constant("Pad", "x pads", pads=ints([elements, 0])),
        "resize": with_constant("Resize", "x _ _ size", size=ints([elements])),
        "range": with_constant("Range", "a b c", a=ints(0), b=ints(elements), c=ints(1)),
        "one hot": with_constant("OneHot", "x depth on", depth=ints(elements), on=ints([0, 1])),
        "sparse": sparse(elements),
        "product": make_model(
            [column, node("Expand", "x wide", "row"), node("MatMul", "column row", "y")],
            X,
            constants=sides,
        ),
    }


@pytest.mark.parametrize("way", requests(1))
def test_a_terabyte_is_refused_with_or_without_a_cap(way):
    model = requests(2**38)[way]
    assert "memory_limit is 16000000" in refusal(model, X, **CAP)
    assert "this machine has" in refusal(model, X)


@pytest.mark.parametrize("way", requests(1))
def test_a_cap_refuses_what_the_machine_could_give(way):
    assert "memory_limit is 16000000" in refusal(requests(2**26)[way], X, **CAP)
    assert run(requests(2**16)[way], X, **CAP)["y"].size >= 2**16


@pytest.mark.parametrize("sizes", [[2**31] * 3, [2**62, 4], [2**63 - 1], [0, 2**62, 2**62]])
def test_sizes_do_not_overflow(sizes):
    as_input = make_model(node("Expand", "x size", "y"), X | {"size": ints(sizes)})
    assert "too large" in refusal(as_input, X | {"size": ints(sizes)})
    assert "too large" in refusal(with_constant("Expand", "x size", size=ints(sizes)))


def test_an_empty_tensor_cannot_hide_a_huge_size():
    x = np.zeros((2**40, 0), np.float32)
    nodes = [node("SplitToSequence", "x", "parts"), node("SequenceLength", "parts", "y")]
    assert "too large" in refusal(make_model(nodes, {"x": x}), {"x": x})


@pytest.mark.parametrize("op", ["Conv", "MaxPool", "AveragePool"])
def test_a_window_cannot_reach_so_far_that_sizes_overflow(op):
    far = 2**31 - 1
    constants = {"w": randn(1, 1, 1, 1)} if op == "Conv" else {}
    kernel = [1, 1] if op == "Conv" else [far, far]
    step = node(
        op, ["x", *constants], "y", kernel_shape=kernel, pads=[far - 1] * 4, strides=[far] * 2
    )
    message = refusal(make_model(step, {"x": [1, 1, 3, 3]}, constants=constants))
    assert "too large" in message or "overflows" in message


@pytest.mark.parametrize("depth", [np.nan, np.inf, 2.0**63])
def test_a_float_that_is_no_size(depth):
    model = with_constant("OneHot", "x depth on", depth=np.float32(depth), on=ints([0, 1]))
    assert "stands where an integer must" in refusal(model)


def endless(carried, step, outputs):
    nodes = [node("Expand", "x size", "block"), node("SequenceConstruct", "block", "items")]
    results = " ".join("next" for _ in outputs.split())
    nodes.append(loop(f"_ _ {carried}", outputs, [step], "it", results))
    if carried == "items":
        nodes.append(node("SequenceLength", "last", "length"))
    return make_model(nodes, X, constants={"size": ints([50_000]), "two": ints([2])})


@pytest.mark.parametrize(
    "model",
    [
        endless("block", node("Neg", "it", "next"), "last all"),
        endless("block", node("Tile", "it two", "next"), "last"),
        endless("items", node("SequenceInsert", "it block", "next"), "last"),
    ],
    ids=["stacks", "doubles", "appends"],
)
def test_a_loop_that_grows_for_ever_meets_the_cap(model):
    assert "memory_limit is 16000000" in refusal(model, X, **CAP)


def test_many_tensors_that_each_fit_meet_the_cap():
    nodes = [node("Expand", "x size", f"y{index}") for index in range(20)]
    nodes += [node("Mul", f"y{index} c{index}", f"z{index}") for index in range(20)]
    inputs = X | {"size": ints([1_000_000])}
    constants = {f"c{index}": np.float32(index + 2) for index in range(20)}
    model = make_model(nodes, inputs, [f"z{index}" for index in range(20)], constants=constants)
    assert "memory_limit is 16000000" in refusal(model, inputs, **CAP)


@measures_memory
def test_folding_stops_before_it_fills_the_memory(tmp_path):
    nodes = [node("Tile", f"c{index} four", f"c{index + 1}") for index in range(19)]
    model = make_model(nodes, X, constants={"c0": randn(1), "four": ints([4])})
    onnx.save(model, tmp_path / "model.onnx")

    command = ["prlimit", f"--data={2**30}", PREFIX / "bin/mini-infer", "inspect", "model.onnx"]
    command += ["--set", "memory_limit=2 TB"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f"float32[{4**19}]" in done.stdout, done.stderr


def test_a_benchmark_makes_up_no_input_beyond_the_cap(tmp_path):
    onnx.save(make_model(node("Neg", "x", "y"), {"x": [2**30]}), tmp_path / "model.onnx")
    assert "memory_limit" in cli("bench", tmp_path / "model.onnx", status=1, **CAP).stderr


def test_rank():
    x = np.ones([1] * 16, np.float32)
    assert run(make_model(node("Neg", "x", "y"), {"x": x}), {"x": x})["y"].ndim == 16
    wider = make_model(node("Unsqueeze", "x axis", "y"), {"x": x}, constants={"axis": ints([0])})
    assert "rank 17, and the limit is 16" in refusal(wider)


def nested(depth):
    step = node("Neg", "x", "y0")
    for level in range(depth):
        other = body([node("Abs", "x", "other")], "", "other")
        inner = body([step], "", f"y{level}")
        step = node("If", "c", f"y{level + 1}", then_branch=inner, else_branch=other)
    return make_model(step, X | {"c": np.array(True)})


def test_nesting():
    assert list(run(nested(30), X | {"c": np.array(True)}).values()) == [-1]
    assert "more than 30 deep" in refusal(nested(31))


def doubling_functions(levels, innermost):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("f", 1)]
    functions = [helper.make_function("f", "f0", ["x"], ["y"], innermost, opsets)]
    for level in range(levels):
        calls = [node(f"f{level}", a, b, name=b, domain="f") for a, b in (("x", "h"), ("h", "y"))]
        functions.append(helper.make_function("f", f"f{level + 1}", ["x"], ["y"], calls, opsets))
    return make_model(node(f"f{levels}", "x", "y", domain="f"), X, functions=functions)


def test_functions_that_multiply():
    assert "when written out" in refusal(doubling_functions(40, []))

    many = [node("Neg", "", "", name="n")] * 2000
    assert "more than 1000000 nodes" in refusal(doubling_functions(9, many))

    heavy = [node("Constant", "", "y", value_floats=[0.5] * 100_000)]
    assert "bytes when written out" in refusal(doubling_functions(12, heavy))


def test_fifty_thousand_nodes_run():
    nodes = [node("Add", f"v{index} one", f"v{index + 1}") for index in range(50_000)]
    model = make_model(nodes, {"v0": [1]}, constants={"one": np.float32(1)})
    assert run(model, {"v0": X["x"]})["v50000"] == 50_001


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#" * 2**20, "the limit for a config is 1048576"),
        ("packs: [" + "a, " * 257 + "]", "more than 256 items"),
        ("dims: {" + "".join(f"d{index}: 1, " for index in range(4097)) + "}", "4096 entries"),
        ("packs: " + "[" * 100_000, "not valid YAML"),
        ("nodes: &loop {a: *loop}", "unknown key"),
    ],
    ids=["size", "list", "map", "depth", "cycle"],
)
def test_config(tmp_path, text, words):
    (tmp_path / "config.yaml").write_text(f"model: model.onnx\n{text}\n")
    assert words in cli("inspect", tmp_path / "config.yaml", status=1).stderr


def test_an_image_that_claims_too_many_pixels(tmp_path):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 30_000, 30_000, 8, 0, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    done = cli("run", ROOT / "configs/lenet5.yaml", "--input", tmp_path / "huge.png", status=1)
    assert "is 30000x30000, and the limit is" in done.stderr


def test_ctrl_c_ends_an_endless_loop(tmp_path):
    spin = loop("_ _ c", "y", [node("Neg", "it", "next")], "it", "next")
    onnx.save(make_model(spin, {}, constants={"c": randn(1)}), tmp_path / "model.onnx")

    command = ["env", "--default-signal=INT", PREFIX / "bin/mini-infer", "run", "model.onnx"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
