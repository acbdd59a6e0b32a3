"""The opt-in types reach the packs that ask for them, and no other."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from pack_support import example, findings, fixture, passed
from support import cli, make_model, node, operators, refusal, run, verify, write_case
from support.control_flow import body

NAMES = [
    "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "FLOAT8E8M0", "FLOAT4E2M1",
    "UINT4", "INT4", "UINT2", "INT2",
]  # fmt: skip
INT4, UINT4, FLOAT8 = TensorProto.INT4, TensorProto.UINT4, TensorProto.FLOAT8E4M3FN
SMALL = {"pack_dirs": [fixture("small_types")]}
WITNESSED = {
    "pack_dirs": [fixture("witness_v1"), fixture("small_types")],
    "prefer_packs": ["witness_v1"],
}

each_type = pytest.mark.parametrize(
    "code", [getattr(TensorProto, name) for name in NAMES], ids=NAMES
)


def small(op, inputs, outputs, **attributes):
    return node(op, inputs, outputs, domain="small", **attributes)


def every_value(code, shape=(3, 87)):
    """All of a type's values, in rows that end inside a byte."""
    bits = int(re.search(r"\d", TensorProto.DataType.Name(code)).group())
    codes = np.arange(np.prod(shape)).reshape(shape) % (1 << bits)
    return codes.astype(np.uint8).view(helper.tensor_dtype_to_np_dtype(code))


def assert_values(actual, expected):
    np.testing.assert_array_equal(
        actual.astype(np.float32), expected.astype(np.float32), strict=True
    )


@each_type
def test_inputs_and_outputs(code):
    x = every_value(code)
    finite = np.where(np.isnan(x.astype(np.float32)), 1, x.astype(np.float32))
    nodes = [small("Widen", "x", "wide"), small("Narrow", "finite", "narrow", to=code)]
    model = make_model(nodes, {"x": (x.dtype, ["n", 87]), "finite": finite}, "wide narrow x")

    results = run(model, {"x": x, "finite": finite}, **SMALL)
    assert_values(results["wide"], x)
    assert_values(results["narrow"], finite)
    assert_values(results["x"], x)


@pytest.mark.parametrize("code", [INT4, TensorProto.UINT2, FLOAT8])
@pytest.mark.parametrize("form", ["raw", "numbers", "external", "plan"])
def test_weights_in_every_form(tmp_path, code, form):
    w = every_value(code, (129, 131))
    model = make_model(small("Widen", "w", "y"), {}, "y w", constants={"w": w})
    if form == "numbers":
        stored = model.graph.initializer[0]
        stored.int32_data.extend(stored.raw_data)
        stored.ClearField("raw_data")

    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=form == "external")
    if form == "plan":
        cli("build", path, "-o", path := tmp_path / "model.plan", **SMALL)

    results = run(path, {}, **SMALL)
    assert_values(results["y"], w)
    assert_values(results["w"], w)


def test_sparse_weights():
    values = every_value(INT4, (9,))[1:6]
    positions = np.int64([0, 1, 4, 7, 14])
    model = make_model(small("Widen", "w", "y"), {})
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(
            numpy_helper.from_array(values, "w"), numpy_helper.from_array(positions), [3, 5]
        )
    )
    expected = np.zeros(15)
    expected[positions] = values
    assert_values(run(model, {}, **SMALL)["y"], expected.reshape(3, 5))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_scan_cuts_and_stacks_inside_bytes(axis):
    x = every_value(INT4, (3, 5))
    scan = node(
        "Scan", "x", "y", body=body([small("Flip", "row", "flipped")], "row", "flipped"),
        num_scan_inputs=1, scan_input_axes=[axis], scan_output_axes=[axis],
    )  # fmt: skip
    model = make_model(scan, {"x": x})
    model.opset_import.add(domain="small", version=1)
    assert_values(run(model, {"x": x}, **SMALL)["y"], -1 - x.astype(np.int8))


def test_the_values_cross_to_a_device_and_back():
    x = every_value(INT4, (3, 5))
    nodes = [small("Widen", "x", "a"), node("Relu", "a", "b"), small("Narrow", "b", "y")]
    packs = [*SMALL["pack_dirs"], example("toy_device")]
    y = run(make_model(nodes, {"x": x}), {"x": x}, device="toy", pack_dirs=packs)["y"]
    assert_values(y, np.maximum(x.astype(np.int8), 0))


def test_verify_compares_elements_and_not_bytes(tmp_path):
    x = every_value(INT4, (3, 5))
    model = make_model(small("Flip", "x", "y"), {"x": x})
    y = (-1 - x.astype(np.int8)).astype(x.dtype)
    verify(write_case(tmp_path / "right", model, [({"x": x}, {"y": y})]), **SMALL)

    y[2, 3] = 0
    wrong = write_case(tmp_path / "wrong", model, [({"x": x}, {"y": y})])
    assert "element 13 is 2, not 0" in str(verify(wrong, status=1, **SMALL))


@pytest.mark.parametrize(("code", "flips"), [(INT4, 1), (UINT4, 3)])
def test_a_rewrite_meets_only_the_types_that_it_names(code, flips):
    nodes = [small("Flip", "x", "a"), small("Flip", "a", "b"), small("Flip", "b", "y")]
    assert operators(make_model(nodes, {"x": every_value(code)}), **SMALL) == ["Flip"] * flips


def test_check_tries_the_accepted_types():
    report = findings(fixture("small_types") / "small_types.so", "--allow-untried")
    for subject in "small::Widen", "small::Narrow", "small::Flip", "Spread":
        assert {"guards", "unwritten", "shapes"} <= passed(report, subject)


@pytest.mark.parametrize(
    "refused",
    [
        node("Copy", "x", "y", domain="witness"),
        node("Neg", "x", "y"),
        small("Narrow", "floats", "y", to=TensorProto.STRING),
        node("ConstantOfShape", "shape", "y", value=every_value(INT4, (1,))),
        small("Flip", "eight", "y"),
    ],
    ids=lambda refused: refused.op_type,
)
def test_a_schema_that_has_not_asked_is_never_called(refused):
    inputs = {"x": every_value(INT4), "eight": every_value(FLOAT8), "floats": [2]}
    model = make_model(refused, inputs, constants={"shape": np.int64([3])})
    message = refusal(model, **WITNESSED)
    assert re.search("does not take (int4|float8e4m3fn|string)", message)
    assert " met " not in message


@pytest.mark.parametrize("code", [INT4, FLOAT8])
@pytest.mark.parametrize("readers", [1, 20])
def test_a_pack_of_version_1_meets_none_not_even_next_door(tmp_path, code, readers):
    def copy(source, result):
        return node("Copy", source, result, domain="witness")

    nodes = [
        copy("x", "a"),
        small("Narrow", "a", "narrow", to=code),
        small("Narrow", "a", "four"),
        small("Flip", "four", "flipped"),
        small("Widen", "narrow", "b"),
        node("Sum", ["b"] * readers, "sum"),
        copy("sum", "y"),
    ]
    onnx.save(make_model(nodes, {"x": [5]}, "y flipped"), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.float32([1, -2, 3, 4, 6]))
    done = cli("run", tmp_path / "model.onnx", "--input", tmp_path / "x.npy", **WITNESSED)
    assert " ".join(str(readers * x) for x in (1, -2, 3, 4, 6)) in done.stdout
    assert "-2 1 -4 -5 -7" in done.stdout

    met = re.findall(r"the (\w+) met the (type|operator) (\S+)", done.stderr)
    assert {who for who, _, _ in met} == {"schema", "creator", "formats", "rewrite"}
    assert {what for _, kind, what in met if kind == "type"} <= {"0", "1"}

    # A schema can also look ahead at nodes whose outputs have no type yet.
    seen = {what for who, kind, what in met if kind == "operator" and who != "schema"}
    assert "mini_infer.hidden::Hidden" in seen
    assert not any(what.startswith("small") for what in seen)
