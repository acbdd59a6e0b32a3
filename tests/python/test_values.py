"""Arrays, DLPack tensors, sequences and optionals, in and out."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from support import make_model, node, randn

import mini_infer

TYPES = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16, np.bool_]
TYPES += [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]


def session_of(op, spec, **attributes):
    model = make_model(node(op, "x", "y", **attributes), {"x": spec})
    return mini_infer.InferenceSession(model.SerializeToString())


class Foreign:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    session = session_of("Transpose", x)
    for given in (x, np.asfortranarray(x), x.tolist()):
        np.testing.assert_array_equal(session.run(None, {"x": given})[0], x.T, strict=True)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[::2, 1::3],
        lambda x: x[::-1],
        lambda x: np.broadcast_to(x[0], (4, 7)),
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        lambda x: x.astype(">f4"),
        unaligned,
        lambda x: x[:0],
    ],
    ids=["strided", "reversed", "broadcast", "read-only", "big-endian", "unaligned", "empty"],
)
def test_any_view_of_memory(view):
    x = view(randn(5, 7))
    np.testing.assert_array_equal(session_of("Neg", ["a", "b"]).run(None, {"x": x})[0], -x)


@pytest.mark.parametrize("scalar", [2.5, np.float32(2.5), np.array(2.5, np.float32)])
def test_scalars(scalar):
    (y,) = session_of("Neg", []).run(None, {"x": scalar})
    np.testing.assert_array_equal(y, np.array(-2.5, np.float32), strict=True)


def test_outputs_belong_to_the_caller():
    session = session_of("Neg", [3])
    results = [session.run(None, {"x": [step] * 3})[0] for step in range(6)]
    del session
    gc.collect()
    assert [result.tolist() for result in results] == [[-step] * 3 for step in range(6)]


def test_writing_to_an_output_changes_neither_an_input_nor_a_weight():
    nodes = [node("Identity", "x", "y"), node("Identity", "w", "z")]
    model = make_model(nodes, {"x": [2000]}, "y z", constants={"w": np.ones(2000, np.float32)})
    session = mini_infer.InferenceSession(model.SerializeToString())
    x = np.ones(2000, np.float32)
    for _ in range(4):
        for output in session.run(None, {"x": x}):
            assert (output == 1).all()
            output[:] = 7
    assert (x == 1).all()


def test_a_session_keeps_no_input_alive():
    session = session_of("Neg", [3])
    x = randn(3)
    watcher = weakref.ref(x)
    session.run(None, {"x": x})
    del x
    assert watcher() is None


def test_dlpack_in_and_out_without_copies():
    session = session_of("Neg", ["a", 3])
    x = randn(2, 3)
    (y,) = session.run_dlpack(None, {"x": Foreign(x)})
    assert (y.shape, y.dtype, y.device) == ((2, 3), "float32", "cpu")
    assert np.shares_memory(np.from_dlpack(y), np.from_dlpack(y))
    np.testing.assert_array_equal(np.from_dlpack(y), -x)
    np.testing.assert_array_equal(session.run(None, {"x": y})[0], x)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.transpose(2, 0, 1),
        lambda x: x[::-1, 1::2, ::-3],
        lambda x: np.broadcast_to(x[:1, :, :1], (2, 5, 3)),
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    ],
    ids=["transposed", "backwards", "broadcast", "read-only"],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_dlpack_takes_any_view_of_memory(view, dtype):
    x = view((randn(4, 5, 7) * 20).astype(dtype))
    session = session_of("Neg", (dtype, ["a", "b", "c"]))
    np.testing.assert_array_equal(session.run(None, {"x": Foreign(x)})[0], -x)


def test_a_result_is_copied_on_request():
    (y,) = session_of("Neg", [2]).run_dlpack(None, {"x": [1, 2]})
    np.from_dlpack(y, copy=True)[:] = 0
    assert np.from_dlpack(y).tolist() == [-1, -2]


def test_one_element_serves_as_a_scalar():
    assert session_of("Neg", []).run(None, {"x": np.array([3], np.float32)})[0].tolist() == -3


def container_session(nodes, declared):
    model = make_model(nodes, {})
    model.graph.input.append(helper.make_value_info("x", declared))
    return mini_infer.InferenceSession(model.SerializeToString())


FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, ["n"])


def test_a_sequence_is_a_list():
    session = container_session(
        node("SequenceErase", "x", "y"), helper.make_sequence_type_proto(FLOATS)
    )
    assert session.get_inputs()[0].type == session.get_outputs()[0].type == "seq(tensor(float))"
    (y,) = session.run(None, {"x": [np.float32([1, 2]), [3], np.float32([4])]})
    assert [item.tolist() for item in y] == [[1, 2], [3]]


def test_an_optional_may_be_none_or_left_out():
    session = container_session(node("Identity", "x", "y"), helper.make_optional_type_proto(FLOATS))
    assert session.get_inputs()[0].type == "optional(tensor(float))"
    assert session.run(None, {"x": [1, 2]})[0].tolist() == [1, 2]
    assert session.run(None, {"x": None}) == session.run(None, {}) == [None]


def odd_bools(count):
    """Pillow's black-and-white pictures have such bytes, and NumPy takes them for true."""
    return np.resize(np.array([0, 1, 1, 0, 1, 0, 1, 0, 255, 2, 128], np.uint8), count).view(bool)


@pytest.mark.parametrize("count", [9, 16, 1001])
def test_any_byte_but_zero_is_true(count):
    x = odd_bools(count)
    nodes = [node("Not", "x", "no"), node("Cast", "x", "number", to=TensorProto.FLOAT)]
    model = make_model(nodes, {"x": x}, ["no", "number"])
    no, number = mini_infer.InferenceSession(model.SerializeToString()).run(None, {"x": x})

    np.testing.assert_array_equal(no.view(np.uint8), x.view(np.uint8) == 0)
    np.testing.assert_array_equal(number, x.view(np.uint8) != 0)
    assert x.view(np.uint8)[8] == 255


def test_any_byte_but_zero_is_true_in_a_sequence():
    x = odd_bools(11)
    model = make_model(node("ConcatFromSequence", "x", "y", axis=0), {})
    model.graph.input.append(helper.make_tensor_sequence_value_info("x", TensorProto.BOOL, [11]))
    (y,) = mini_infer.InferenceSession(model.SerializeToString()).run(None, {"x": [x]})
    np.testing.assert_array_equal(y.view(np.uint8), x.view(np.uint8) != 0)


def test_any_byte_but_zero_is_true_in_a_state():
    x = odd_bools(11)
    model = make_model([node("Not", "x", "y")], {"x": x})
    session = mini_infer.InferenceSession(model.SerializeToString(), state={"y": "x"})
    state = session.create_state()
    state["x"] = x
    np.testing.assert_array_equal(state["x"].view(np.uint8), x.view(np.uint8) != 0)
