"""ONNX Runtime's interface. A test that takes `ort` runs on both engines, and so is held to it."""

import gc
import json
import pickle
import queue
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from support import make_model, node

import mini_infer
from mini_infer._stand_in import onnxruntime as stand_in

X = np.float32([1, 2])


@pytest.fixture(params=[onnxruntime, stand_in], ids=["original", "ours"])
def ort(request):
    request.param.disable_telemetry_events()
    return request.param


def adding(size="n", result_size=None, is_input=False):
    """y = x + w, where w is 1."""
    inputs = {"x": [size], "w": [1]} if is_input else {"x": [size]}
    model = make_model(node("Add", "x w", "y", name="add"), inputs, constants={"w": X[:1]})
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, [result_size]))
    return model


def session_of(ort, model, options=None):
    return ort.InferenceSession(model.SerializeToString(), options)


def public_names(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_the_classes_have_the_original_s_members():
    missing = {
        name: public_names(getattr(onnxruntime, name)) - public_names(getattr(stand_in, name))
        for name in ("IOBinding", "InferenceSession", "OrtValue", "RunOptions", "SessionOptions")
    }
    assert missing == {
        "IOBinding": {"get_outputs_as_ortvaluevector"},
        "InferenceSession": {
            "create_ortvalue_from_shape_and_type",
            "get_input_epdevices",
            "get_input_memory_infos",
            "get_output_memory_infos",
            "get_provider_graph_assignment_info",
            "get_tuning_results",
            "release_captured_graph",
            "set_tuning_results",
        },
        "OrtValue": {"as_sparse_tensor", "ort_value_from_sparse_tensor"},
        "RunOptions": set(),
        "SessionOptions": {"clear_ep_context_data_read_func", "set_ep_context_data_read_func"},
    }


@pytest.mark.parametrize("kind", ["RunOptions", "SessionOptions"])
def test_the_options_have_the_original_s_defaults(kind):
    ours, original = getattr(stand_in, kind)(), getattr(onnxruntime, kind)()
    for name in public_names(original):
        if not callable(default := getattr(original, name)):
            assert getattr(ours, name) == getattr(default, "value", default), name


@pytest.mark.parametrize(
    ("size", "result_size", "expected"),
    [
        ("?", "?", (["?"], ["?"])),
        ("None", "m", (["None"], ["m"])),
        ("n", "n + 0", (["n"], ["n + 0"])),
        (None, None, ([None], [None])),
        (-1, -1, ([None], [None])),
        (2, "m", ([2], [2])),
    ],
)
def test_sizes_have_the_file_s_own_names(ort, size, result_size, expected):
    session = session_of(ort, adding(size, result_size))
    assert (session.get_inputs()[0].shape, session.get_outputs()[0].shape) == expected


def test_outputs_may_be_named_by_any_collection_and_to_the_inner_session(ort):
    session = session_of(ort, adding())
    assert session.run({"y": 0}.keys(), {"x": X})[0].tolist() == [2, 3]
    assert session._sess.run(["y"], {"x": X}, None)[0].tolist() == [2, 3]


def test_failures_have_the_classes_that_programs_catch(ort, tmp_path):
    errors = ort.capi.onnxruntime_pybind11_state
    session = session_of(ort, adding())
    cancelled = ort.RunOptions()
    cancelled.terminate = True
    mistyped = make_model(node("Add", "x i", "y"), {"x": [1], "i": (np.int64, [1])})

    for expected, call in [
        (ValueError, lambda: session.run(None, {})),
        (errors.InvalidArgument, lambda: session.run(None, {"x": X, "z": X})),
        (errors.InvalidArgument, lambda: session.run(None, {"x": X.astype(np.float64)})),
        (errors.InvalidArgument, lambda: session.run(["z"], {"x": X})),
        (errors.Fail, lambda: session.run(None, {"x": X}, cancelled)),
        (errors.NoSuchFile, lambda: ort.InferenceSession(tmp_path / "absent.onnx")),
        (errors.InvalidProtobuf, lambda: ort.InferenceSession(b"no model")),
        (errors.InvalidProtobuf, lambda: ort.InferenceSession(__file__)),
        ((errors.Fail, errors.InvalidGraph), lambda: session_of(ort, mistyped)),
        (TypeError, lambda: ort.InferenceSession(3)),
        (RuntimeError, lambda: cancelled.get_run_config_entry("absent")),
    ]:
        with pytest.raises(expected):
            call()


def test_a_failure_keeps_its_class_in_a_pickle():
    for source in ("absent.onnx", b"no model", 3):
        with pytest.raises(mini_infer.Error) as caught:
            mini_infer.InferenceSession(source)
        copy = pickle.loads(pickle.dumps(caught.value))
        assert (type(copy), copy.args) == (caught.type, caught.value.args)


def test_what_only_tunes_the_insides_is_accepted(ort):
    options = ort.SessionOptions()
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("ep.context_enable", "0")
    run_options = ort.RunOptions()
    run_options.logid = "one"
    run_options.add_run_config_entry("gpu_graph_id", "1")

    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    session = ort.InferenceSession(
        adding().SerializeToString(), options, providers, precision="none", root="~/.models"
    )
    session.disable_fallback()
    assert session.run(None, {"x": X, "unused": None}, run_options)[0].tolist() == [2, 3]
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert session.get_session_options().get_session_config_entry("ep.context_enable") == "0"
    assert run_options.get_run_config_entry("gpu_graph_id") == "1"


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("ep.context_enable", lambda o: o.add_session_config_entry("ep.context_enable", "1")),
        ("register_custom_ops_library", lambda o: o.register_custom_ops_library("ops.so")),
        ("add_external_initializers", lambda o: o.add_external_initializers([], [])),
        ("add_active_adapter", lambda _: stand_in.RunOptions().add_active_adapter(None)),
        ("ModelCompiler", lambda o: stand_in.ModelCompiler(o, "model.onnx")),
        ("SparseTensor", lambda _: stand_in.SparseTensor.sparse_coo_from_numpy(X, X, X, None)),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(name, call):
    with pytest.raises(stand_in.capi._pybind_state.NotImplemented, match=name):
        call(stand_in.SessionOptions())


def test_a_dim_can_be_fixed(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("n", 2)
    session = session_of(ort, adding(result_size="n"), options)

    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [2]
    assert session.run(None, {"x": X})[0].tolist() == [2, 3]
    with pytest.raises(ort.capi._pybind_state.InvalidArgument):
        session.run(None, {"x": X[:1]})


@pytest.mark.parametrize("is_input", [False, True])
def test_an_initializer_can_be_replaced(ort, is_input):
    five = ort.OrtValue.ortvalue_from_numpy(np.float32([5]))
    options = ort.SessionOptions()
    options.add_initializer("w", five)
    options.add_initializer("of another model", five)

    session = session_of(ort, adding(is_input=is_input), options)
    assert session.run(None, {"x": X})[0].tolist() == [6, 7]
    assert [each.name for each in session.get_overridable_initializers()] == ["w"] * is_input
    session.set_providers(["CPUExecutionProvider"])
    assert session.run(None, {"x": X})[0].tolist() == [6, 7]


def test_an_initializer_must_keep_its_shape():
    options = stand_in.SessionOptions()
    options.add_initializer("w", stand_in.OrtValue.ortvalue_from_numpy(X))
    with pytest.raises(mini_infer.Error, match=r"'w' is float32\[1\].* float32\[2\]"):
        session_of(stand_in, adding(), options)


def test_the_optimised_model_is_written_and_runs(ort, tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    session_of(ort, adding(), options)

    assert list(tmp_path.iterdir()) == [tmp_path / "saved.onnx"]
    saved = onnxruntime.InferenceSession(tmp_path / "saved.onnx")
    assert saved.run(None, {"x": X})[0].tolist() == [2, 3]


def test_external_data_is_found_for_bytes_but_not_saved(tmp_path):
    onnx.save(adding(), tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    options = stand_in.SessionOptions()
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(tmp_path)
    )
    session = stand_in.InferenceSession((tmp_path / "model.onnx").read_bytes(), options)
    assert session.run(None, {"x": X})[0].tolist() == [2, 3]

    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    with pytest.raises(mini_infer.Error, match=r"optimized_model_filepath.*external data"):
        stand_in.InferenceSession(tmp_path / "model.onnx", options)
    assert not (tmp_path / "saved.onnx").exists()


def test_a_seed_makes_random_operators_repeat(monkeypatch):
    monkeypatch.setattr(mini_infer._options, "_process_settings", {})
    model = make_model(node("RandomNormalLike", "x", "y"), {"x": [2]})

    def draw(seed):
        stand_in.set_seed(seed)
        return session_of(stand_in, model).run(None, {"x": X})[0].tolist()

    assert draw(1) == draw(1) != draw(2)


def profiling(ort, folder):
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "trace")
    return options


def test_a_profile_has_every_run_and_node(ort, tmp_path):
    session = session_of(ort, adding(), profiling(ort, tmp_path))
    for _ in range(3):
        assert session.run(None, {"x": X})[0].tolist() == [2, 3]
    path = session.end_profiling()

    (file,) = tmp_path.glob("trace_*.json")
    events = json.loads(file.read_text())
    nodes = [event for event in events if event["cat"] == "Node"]
    assert (path, session.end_profiling()) == (str(file), "")
    assert sum(event["name"] == "model_run" for event in events) == 3
    assert [event["name"] for event in nodes] == ["add_kernel_time"] * 3
    assert nodes[0]["args"]["provider"] == "CPUExecutionProvider"
    assert nodes[0]["args"]["output_type_shape"] == [{"float": [2]}]
    assert session.get_profiling_start_time_ns() > 0


def test_a_profile_is_written_when_its_session_goes(ort, tmp_path):
    # The inputs contradict their one name for two sizes, which needs another plan.
    model = make_model(node("Concat", "a b", "y", axis=0), {"a": ["n"], "b": ["n"]})
    session = session_of(ort, model, profiling(ort, tmp_path))
    assert session.run(None, {"a": X, "b": X[:1]})[0].tolist() == [1, 2, 1]
    del session
    gc.collect()

    (file,) = tmp_path.iterdir()
    assert "model_run" in [event["name"] for event in json.loads(file.read_text())]


def test_an_asynchronous_run_calls_back(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 2, 3
    session = session_of(ort, adding(2), options)
    calls = queue.Queue()

    session.run_async(None, {"x": X}, lambda *call: calls.put(call), "first")
    outputs, tag, error = calls.get(timeout=60)
    assert (outputs[0].tolist(), tag, error) == ([2, 3], "first", "")

    session.run_async(["y"], {"x": X[:1]}, lambda *call: calls.put(call), "second")
    outputs, tag, error = calls.get(timeout=60)
    assert (outputs, tag) == ([], "second")
    assert "x" in error


def test_a_callback_that_fails_is_reported(monkeypatch):
    reports = queue.Queue()
    monkeypatch.setattr(sys, "excepthook", lambda kind, *_: reports.put(kind))
    session_of(stand_in, adding()).run_async(None, {"x": X}, lambda *_: 1 / 0, None)
    assert reports.get(timeout=60) is ZeroDivisionError


class Tagged(stand_in.InferenceSession):
    def __init__(self, path, tag):
        super().__init__(path)
        self._session = self._inputs = self._run = self.tag = tag


class PickledByPath(stand_in.InferenceSession):
    def __getstate__(self):
        return self._model_path

    def __setstate__(self, path):
        self.__init__(path)


def test_a_subclass_has_its_own_names_and_pickles(tmp_path):
    onnx.save(adding(), path := tmp_path / "model.onnx")
    for session in (PickledByPath(path), Tagged(path, "mine")):
        copy = pickle.loads(pickle.dumps(session))
        assert (type(copy), copy._model_path) == (type(session), str(path))
        assert copy.run(None, {"x": X})[0].tolist() == [2, 3]
    assert copy.tag == "mine"


def test_an_ort_value_shares_its_array(ort):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    facts = (value.shape(), value.data_type(), value.element_type(), value.device_name())
    assert facts == ([2], "tensor(float)", 1, "cpu")
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (array.ctypes.data, 8)

    value.update_inplace(np.float32([[3, 4]]))
    assert array.tolist() == np.asarray(value).tolist() == np.from_dlpack(value).tolist() == [3, 4]
    assert ort.OrtValue.from_dlpack(array).data_ptr() == array.ctypes.data
    with pytest.raises(RuntimeError):
        value.update_inplace(np.float32([1, 2, 3]))

    session = session_of(ort, adding())
    assert session.run(None, {"x": value})[0].tolist() == [4, 5]
    assert session.run_with_ort_values(None, {"x": value})[0].numpy().tolist() == [4, 5]


def test_an_ort_value_of_a_type_that_numpy_lacks(ort):
    one = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.uint16([0x3F80]), 16)
    model = make_model(node("Cast", "x", "y", to=1), {"x": [1]})
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.BFLOAT16

    assert one.data_type() == "tensor(bfloat16)"
    assert session_of(ort, model).run_with_ort_values(None, {"x": one})[0].numpy().tolist() == [1]
    assert ort.OrtValue.ortvalue_from_shape_and_type([3], 22).tensor_size_in_bytes() == 2


def test_a_sequence_goes_from_one_session_to_the_next(ort):
    split = make_model(node("SplitToSequence", "x", "parts"), {"x": [2]})
    join = make_model(node("ConcatFromSequence", "parts", "y", axis=0), {})
    join.graph.input.append(onnx.helper.make_tensor_sequence_value_info("parts", 1, None))

    feed = {"x": ort.OrtValue.ortvalue_from_numpy(X)}
    (parts,) = session_of(ort, split).run_with_ort_values(None, feed)
    assert (parts.is_tensor_sequence(), parts.data_type()) == (True, "seq(tensor(float))")
    (y,) = session_of(ort, join).run_with_ort_values(None, {"parts": parts})
    assert y.numpy().tolist() == [1, 2]


def test_a_binding_reads_and_writes_in_place(ort):
    model = make_model([node("Neg", "x", "a"), node("Add", "x x", "b")], {"x": ["n"]}, "a b")
    session, x, a = session_of(ort, model), X.copy(), np.zeros(2, np.float32)
    binding = ort.IOBinding(session)
    binding.bind_cpu_input("x", x)
    binding.bind_output("b")
    binding.bind_output("a", "cpu", 0, np.float32, [2], a.ctypes.data)

    session.run_with_iobinding(binding)
    b, copies = binding.get_outputs()[0], binding.copy_outputs_to_cpu()
    x[:] = [5, 6]
    session.run_with_iobinding(binding)

    assert (a.tolist(), b.numpy().tolist()) == ([-5, -6], [10, 12])
    assert [copy.tolist() for copy in copies] == [[2, 4], [-1, -2]]
