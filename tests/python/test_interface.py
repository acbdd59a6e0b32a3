"""Code that was written for ONNX Runtime runs after changing the import."""

import os
import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from support import ROOT, assert_close, has_gpu, make_model, node, randn

import mini_infer
import mini_infer.backend

LENET = ROOT / "models/lenet5/lenet5.onnx"


def session_of(model, **settings):
    return mini_infer.InferenceSession(model.SerializeToString(), **settings)


def as_written_for_onnx_runtime(ort, path, images):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    session = ort.InferenceSession(path, sess_options=options, providers=["CPUExecutionProvider"])

    meta = session.get_modelmeta()
    facts = [
        [(item.name, item.type, item.shape) for item in session.get_inputs()],
        [(item.name, item.type, item.shape) for item in session.get_outputs()],
        session.get_providers(),
        "CPUExecutionProvider" in ort.get_available_providers(),
        (meta.producer_name, meta.graph_name, meta.domain, meta.description, meta.version),
        meta.custom_metadata_map,
    ]
    name = session.get_inputs()[0].name
    results = session.run(None, {name: images}) + session.run(["logits"], {name: images.tolist()})
    return facts, results


def test_the_same_code_gives_the_same_answers(tmp_path):
    model = onnx.load(LENET)
    model.model_version, model.doc_string, model.domain = 3, "Kleidung für alle", "org.example"
    onnx.helper.set_model_props(model, {"classes": "ten"})
    onnx.save(model, tmp_path / "model.onnx")
    images = randn(3, 1, 28, 28)

    onnxruntime.disable_telemetry_events()
    facts, results = as_written_for_onnx_runtime(onnxruntime, tmp_path / "model.onnx", images)
    our_facts, ours = as_written_for_onnx_runtime(mini_infer, tmp_path / "model.onnx", images)
    assert our_facts == facts
    for actual, expected in zip(ours, results, strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize(
    "source",
    [str(LENET), LENET, LENET.read_bytes(), ROOT / "configs/lenet5.yaml"],
    ids=["text", "path", "bytes", "config"],
)
def test_every_kind_of_source_runs_and_pickles(source):
    feed = {"input": randn(2, 1, 28, 28)}
    (expected,) = mini_infer.InferenceSession(LENET).run(None, feed)

    session = mini_infer.InferenceSession(source, threads=1, dims={"batch": {"opt": np.int64(2)}})
    assert_close(session.run(None, feed)[0], expected)
    assert_close(pickle.loads(pickle.dumps(session)).run(None, feed)[0], expected)


def test_a_pickle_does_not_depend_on_the_working_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)
    pickled = pickle.dumps(mini_infer.InferenceSession(LENET.relative_to(ROOT), pack_dirs=["docs"]))
    monkeypatch.chdir(tmp_path)
    assert pickle.loads(pickled).get_outputs()[0].name == "logits"


def test_paths_need_not_be_utf8(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    path = folder / os.fsdecode(b"\xff.onnx")
    path.write_bytes(make_model(node("Neg", "x", "y"), {"x": [1]}).SerializeToString())

    session = mini_infer.InferenceSession(path, pack_dirs=[folder], cache_dir=folder)
    assert pickle.loads(pickle.dumps(session)).run(None, {"x": [2]}) == [-2]
    with pytest.raises(mini_infer.Error, match=r"caf\\xe9/missing"):
        mini_infer.InferenceSession(folder / "missing.onnx")


def test_a_message_holds_no_escape_codes():
    model = make_model(node("Neg", ["\x1b[2J"], "y"), {"\x1b[2J": [1]})
    session = mini_infer.InferenceSession(model.SerializeToString())
    for feed in ({}, {"x": [1]}):
        with pytest.raises(mini_infer.Error, match=r"\\x1b\[2J"):
            session.run(None, feed)


def test_an_unavailable_provider_gives_way_with_a_warning():
    providers = ["TensorrtExecutionProvider", ("CUDAExecutionProvider", {"device_id": 0})]
    with pytest.warns(UserWarning) as caught:
        session = mini_infer.InferenceSession(LENET, providers=providers)

    expected = ["CUDAExecutionProvider"] * has_gpu() + ["CPUExecutionProvider"]
    assert session.get_providers() == mini_infer.get_available_providers() == expected
    assert "TensorrtExecutionProvider is not available" in str(caught[0].message)
    assert len(caught) == (1 if has_gpu() else 2)


def test_an_initializer_can_be_overridden_for_one_run():
    inputs = {"x": [2], "w": [2]}
    model = make_model(node("Add", "x w", "y"), inputs, constants={"w": np.float32([1, 1])})
    session = session_of(model)
    assert [item.name for item in session.get_inputs()] == ["x"]
    assert [item.name for item in session.get_overridable_initializers()] == ["w"]
    assert session.run(None, {"x": [1, 2], "w": [5, 5]})[0].tolist() == [6, 7]
    assert session.run(None, {"x": [1, 2]})[0].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("names", "feed", "expected"),
    [
        (None, {}, "'x'"),
        (None, {"z": [1]}, "no input 'z'. Its inputs are: x"),
        (["z"], {"x": [1]}, "no output 'z'. Its outputs are: y"),
        ("y", {"x": [1]}, "must be a list"),
        (None, {"x": np.float32([1])}, "int32"),
        (None, {"x": [[1]]}, r"\[1, 1\]"),
        (None, {"x": [1.5]}, "input 'x': its values do not fit int32"),
        (None, {"x": [2**40]}, "input 'x': its values do not fit int32"),
        (None, {"x": [[1], [1, 2]]}, "input 'x'"),
        (None, {"x": None}, "input 'x': expected an array"),
        (None, {"x": np.array(["1"])}, "input 'x' must be int32.*, but is string"),
    ],
)
def test_a_wrong_call_raises_and_the_session_runs_again(names, feed, expected):
    session = session_of(make_model(node("Neg", "x", "y"), {"x": (np.int32, ["n"])}))
    with pytest.raises(mini_infer.Error, match=expected) as caught:
        session.run(names, feed)
    assert caught.value.code == mini_infer.StatusCode.INVALID_ARGUMENT
    assert session.run(None, {"x": [4]})[0].tolist() == [-4]


def test_an_argument_of_the_wrong_kind_is_named():
    session, x = mini_infer.InferenceSession(LENET), randn(1, 1, 28, 28)
    with pytest.raises(TypeError, match="a dict with the inputs input, not ndarray"):
        session.run(None, x)
    with pytest.raises(TypeError, match=r"run_options must be a mini_infer\.RunOptions, not onnxr"):
        session.run(None, {"input": x}, onnxruntime.RunOptions())
    with pytest.raises(TypeError, match=r"must be a mini_infer\.SessionOptions, not list"):
        mini_infer.InferenceSession(LENET, ["CPUExecutionProvider"])


def test_failures_to_load_have_codes_that_pickle():
    with pytest.raises(mini_infer.Error, match="Did you mean 'threads'"):
        mini_infer.InferenceSession(LENET, thread=2)
    with pytest.raises(mini_infer.Error, match=r"absent\.onnx: cannot be opened"):
        mini_infer.InferenceSession("absent.onnx")
    with pytest.raises(mini_infer.Error, match="acme::Unknown") as caught:
        session_of(make_model(node("Unknown", "x", "y", domain="acme"), {"x": [1]}))
    assert pickle.loads(pickle.dumps(caught.value)).code == mini_infer.StatusCode.NOT_IMPLEMENTED


def test_the_onnx_backend():
    x = randn(2, 3)
    model = make_model(node("Relu", "x", "y"), {"x": x})
    assert mini_infer.backend.supports_device("CPU")
    assert mini_infer.backend.supports_device("CUDA") == has_gpu()

    assert_close(mini_infer.backend.prepare(model).run([x])["y"], np.maximum(x, 0))
    assert_close(mini_infer.backend.run_model(model, x)[0], np.maximum(x, 0))
    assert_close(mini_infer.backend.run_node(node("Sub", "a b", "c"), [x, 2 * x])[0], -x)
