"""The ways in which ONNX stores a model, and the ways in which such files break."""

import gzip

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import (
    ROOT,
    check,
    cli,
    cli_json,
    ints,
    make_model,
    measures_memory,
    node,
    randn,
    refusal,
    run,
)

LENET = (ROOT / "models/lenet5/lenet5.onnx").read_bytes()
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (LENET[: len(LENET) // 2], "is truncated"),
        (LENET[:-1], "is truncated"),
        (b"", "is empty"),
        (LFS_POINTER, "is a Git LFS pointer"),
        (b"<!DOCTYPE html><html></html>", "web page"),
        (b"PK\x03\x04 and so on", "zip archive"),
        (gzip.compress(LENET), "gzip"),
    ],
    ids=["half", "one byte short", "empty", "lfs", "html", "zip", "gzip"],
)
def test_a_file_that_is_no_model_says_what_it_is(tmp_path, content, expected):
    path = tmp_path / "model.onnx"
    path.write_bytes(content)
    message = refusal(path)
    assert str(path) in message
    assert expected in message


def test_all_missing_operators_are_listed_with_the_folders():
    model = make_model(
        [
            node("Frobnicate", "x", "a", domain="acme"),
            node("Relu", "a", "b"),
            node("Twiddle", "b", "y", domain="other"),
        ],
        {"x": [2]},
    )
    message = refusal(model)
    assert "acme::Frobnicate" in message
    assert "other::Twiddle" in message
    assert "lib/mini_infer/packs" in message


def test_a_bias_of_the_wrong_length_is_refused_by_node():
    constants = {"w": randn(4, 3, 3, 3), "b": randn(16)}
    conv = node("Conv", "x w b", "y", name="stem")
    assert "stem" in refusal(make_model(conv, {"x": [1, 3, 8, 8]}, constants=constants))


def test_complex_numbers_are_refused():
    model = make_model(node("Identity", "x", "y"), {"x": (np.complex64, [2])})
    assert "COMPLEX64 are not implemented" in refusal(model)


@pytest.fixture
def external(tmp_path):
    """A model with its weights in a second file, and a function that checks its answer."""
    weights, x = randn(40, 50), randn(2, 40)
    model = make_model(node("MatMul", "x w", "y"), {"x": x}, constants={"w": weights})
    path = tmp_path / "model/model.onnx"
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    return path, lambda where: check(where, {"x": x}, expected={"y": x @ weights})


def test_external_data(external):
    path, check_answer = external
    check_answer(path)


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda data: data.unlink(), "'weights.bin': is missing"),
        (lambda data: data.write_bytes(data.read_bytes()[:-4]), "'weights.bin': is truncated"),
        (lambda data: data.write_bytes(LFS_POINTER), "'weights.bin': is a Git LFS pointer"),
    ],
    ids=["missing", "truncated", "lfs"],
)
def test_a_broken_data_file_says_so(external, damage, expected):
    path, _ = external
    damage(path.with_name("weights.bin"))
    assert expected in refusal(path)


def test_a_hub_cache_where_model_and_data_are_links(external, tmp_path):
    path, check_answer = external
    blobs, snapshot = tmp_path / "hub/blobs", tmp_path / "hub/snapshots/0a1b/onnx"
    blobs.mkdir(parents=True)
    snapshot.mkdir(parents=True)
    for name, digest in (("model.onnx", "11aa"), ("weights.bin", "22bb")):
        path.with_name(name).rename(blobs / digest)
        (snapshot / name).symlink_to(f"../../../blobs/{digest}")
    check_answer(snapshot / "model.onnx")


def hub_cache(cache, files):
    """Each file is a link to its repository's blob, which links to one that repositories share."""
    repository = cache / "models--acme--net"
    snapshot = repository / "snapshots/0a1b/onnx"
    snapshot.mkdir(parents=True)
    (repository / "blobs").mkdir()
    for file, digest in zip(files, ("11aa", "22bb"), strict=True):
        (cache / "blobs" / digest[:2]).mkdir(parents=True)
        file.rename(cache / "blobs" / digest[:2] / digest)
        (repository / "blobs" / digest).symlink_to(f"../../blobs/{digest[:2]}/{digest}")
        (snapshot / file.name).symlink_to(f"../../../blobs/{digest}")
    return snapshot


@pytest.mark.parametrize("unshared", [None, "11aa", "22bb"])
def test_a_hub_cache_whose_blobs_lie_in_different_folders(external, tmp_path, unshared):
    path, check_answer = external
    snapshot = hub_cache(tmp_path / "hub", [path, path.with_name("weights.bin")])
    if unshared:
        blob = tmp_path / "hub/models--acme--net/blobs" / unshared
        blob.resolve().rename(blob)
    check_answer(snapshot / "model.onnx")

    (tmp_path / "current").symlink_to(snapshot)
    check_answer(tmp_path / "current/model.onnx")


@pytest.mark.parametrize("way", ["beside the blobs", "outside the cache", "linked blobs"])
def test_a_link_out_of_a_hub_cache_is_refused(external, tmp_path, way):
    path, _ = external
    cache = tmp_path / "hub"
    snapshot = hub_cache(cache, [path, path.with_name("weights.bin")])
    if way == "linked blobs":
        (cache / "blobs").symlink_to((cache / "blobs").rename(tmp_path / "private"))
    else:
        secret = (cache if way == "beside the blobs" else tmp_path) / "token"
        (cache / "blobs/22/22bb").symlink_to((cache / "blobs/22/22bb").rename(secret))
    assert "model's folder" in refusal(snapshot / "model.onnx")


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_data_outside_the_models_folder_is_refused(external, tmp_path, way):
    path, _ = external
    outside = path.with_name("weights.bin").rename(tmp_path / "outside.bin")
    path.with_name("link.bin").symlink_to(outside)

    model = onnx.load(path, load_external_data=False)
    location = {"relative": "../outside.bin", "absolute": str(outside), "link": "link.bin"}[way]
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    assert "model's folder" in refusal(path)


def table_model(folder, rows, width, offset=0):
    """Looks rows up in a table that lies in table.bin."""
    table = TensorProto(name="table", data_type=TensorProto.FLOAT, dims=[rows, width])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    table.external_data.add(key="offset", value=str(offset))
    model = make_model(node("Gather", "table ids", "y"), {"ids": (np.int64, ["n"])})
    model.graph.initializer.append(table)
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def test_weights_that_lie_beyond_four_gigabytes(tmp_path):
    rows, width, offset = 1000, 1024, 5 << 30
    picked = [0, 300, rows - 1]
    values = randn(len(picked), width)
    with (tmp_path / "table.bin").open("wb") as sparse_file:
        for row, value in zip(picked, values, strict=True):
            sparse_file.seek(offset + row * width * 4)
            sparse_file.write(value.tobytes())

    path = table_model(tmp_path, rows, width, offset)
    np.testing.assert_array_equal(run(path, {"ids": ints(picked)})["y"], values)


@measures_memory
def test_weights_are_in_memory_once(tmp_path):
    table = randn(1024, 1024)
    with (tmp_path / "table.bin").open("wb") as file:
        for _ in range(50):
            file.write(table.tobytes())
    path = table_model(tmp_path, 50 * 1024, 1024)
    cli("build", path, "-o", tmp_path / "model.plan")

    for model in path, tmp_path / "model.plan":
        assert cli_json("bench", model, "--runs", 1)["peak_rss_bytes"] < (200 + 50) << 20


def function(name, inputs, outputs, nodes, **more):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    return helper.make_function(
        "local", name, inputs.split(), outputs.split(), nodes, opsets, **more
    )


def test_nested_functions_with_attributes_and_clashing_names():
    leaky = node("LeakyRelu", "a", "t")
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    inner = function("Inner", "a", "b", [leaky, node("Add", "t a", "b")], attributes=["slope"])
    calls = [
        node("Inner", "x", "t", domain="local", slope=0.5),
        node("Inner", "t", "y", domain="local", slope=0.25),
    ]
    model = make_model(
        [node("Neg", "x", "t"), node("Outer", "t", "y", domain="local")],
        {"x": [3]},
        functions=[inner, function("Outer", "x", "y", calls)],
    )
    x = np.float32([-1, 2, 4])
    check(model, {"x": x}, expected={"y": np.float32([4, -3.75, -7.5])})


def test_a_subgraph_in_a_function_does_not_capture_the_callers_names():
    def branch(op):
        nodes = [node("Neg", "a", "x"), node(op, "x a", "out")]
        return helper.make_graph(nodes, op, [], [onnx.ValueInfoProto(name="out")])

    choice = node("If", "c", "b", then_branch=branch("Mul"), else_branch=branch("Sub"))
    model = make_model(
        node("Choose", "flag x", "y", domain="local"),
        {"flag": (bool, []), "x": [2]},
        functions=[function("Choose", "c a", "b", [choice])],
    )
    x = np.float32([1, 3])
    sets = [{"flag": np.bool_(flag), "x": x} for flag in (True, False)]
    check(model, sets, expected=[{"y": -x * x}, {"y": -2 * x}])


def test_a_recursive_function_is_refused():
    call = node("Again", "x", "y", domain="local")
    model = make_model(call, {"x": [1]}, functions=[function("Again", "x", "y", [call])])
    assert "recursive" in refusal(model)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8, np.uint32, np.int64, bool])
def test_elements_in_typed_fields(dtype):
    values = np.array([3, 0, 1]).astype(dtype)
    code = helper.np_dtype_to_tensor_dtype(values.dtype)
    model = make_model(node("Concat", "x w", "y", axis=0), {"x": values})
    model.graph.initializer.append(helper.make_tensor("w", code, [3], values.tolist()))
    check(model, {"x": values}, expected={"y": np.tile(values, 2)})


def test_a_sparse_initializer():
    values = onnx.numpy_helper.from_array(np.float32([5, 7]), "w")
    indices = onnx.numpy_helper.from_array(ints([[0, 2], [1, 0]]))
    model = make_model(node("Add", "x w", "y"), {"x": [2, 3]})
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
    x = randn(2, 3)
    check(model, {"x": x}, expected={"y": x + np.float32([[0, 0, 5], [7, 0, 0]])})


def test_operators_that_need_no_plugin_are_not_called_missing():
    nodes = [
        node("Einsum", "x", "a", equation="ij->ji"),
        node("Shape", "a", "b"),
        node("Mystery", "b", "y", domain="custom"),
    ]
    message = refusal(make_model(nodes, {"x": [2, 3]}))
    assert "Mystery" in message and "Einsum" not in message and "Shape" not in message
