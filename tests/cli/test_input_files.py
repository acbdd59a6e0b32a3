"""Tensor files as inputs. A model that changes nothing shows what was read."""

import zipfile

import numpy as np
import onnx
import pytest
from support import ROOT, cli, cli_json, make_model, node, randn, refusal


@pytest.mark.parametrize(
    "stored",
    [lambda x: x, np.asfortranarray, lambda x: x.astype(">f4")],
    ids=["plain", "fortran", "big-endian"],
)
def test_npy_files(through, tmp_path, stored):
    x = randn(2, 3, 5)
    np.save(tmp_path / "x.npy", stored(x))
    np.testing.assert_array_equal(through(tmp_path / "x.npy", x), x)


def test_broken_npy_files(through, tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, randn(4))
    path.write_bytes(path.read_bytes()[:-1])
    assert "x.npy: is truncated" in through(path, [4], status=1)

    np.save(path, np.array([1j]))
    assert "save plain numbers" in through(path, [4], status=1)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"x": randn(2, 4)}, ["'x'", "[2, 4]", "[batch, 3]"]),
        ({"x": randn(3)}, ["'x'", "[3]", "[batch, 3]"]),
        ({"x": randn(2, 3, dtype=np.float64)}, ["'x'", "float64", "float32"]),
        ({"z": randn(2, 3)}, ["'z'", "x"]),
        ({}, ["'x'"]),
    ],
    ids=["size", "rank", "type", "name", "missing"],
)
def test_a_wrong_input_is_named_with_what_was_expected(given, expected):
    message = refusal(make_model(node("Relu", "x", "y"), {"x": ["batch", 3]}), given)
    for part in expected:
        assert part in message


@pytest.fixture
def subtract(tmp_path):
    onnx.save(make_model(node("Sub", "a b", "y"), {"a": [2], "b": [2]}), tmp_path / "m.onnx")

    def run(*arguments, status=0):
        if status:
            return cli("run", *arguments, cwd=tmp_path, status=status).stderr
        return cli_json("run", *arguments, cwd=tmp_path)["runs"][0]["outputs"][0]["values"]

    return run


A, B = np.float32([5, 7]), np.float32([1, 2])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_npz_file_holds_all_inputs(subtract, tmp_path, save):
    save(tmp_path / "all.npz", b=B, a=A)
    np.save(tmp_path / "other.npy", A)
    (tmp_path / "c.yaml").write_text("model: m.onnx\ninputs: all.npz\n")

    assert subtract("m.onnx", "--input", "all.npz") == [4, 5]
    assert subtract("c.yaml") == [4, 5]
    assert subtract("m.onnx", "--input", "a=all.npz", "--input", "b=all.npz") == [4, 5]
    assert subtract("m.onnx", "--input", "b=other.npy", "--input", "all.npz") == [0, 0]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_sole_array_needs_no_name(through, tmp_path, save):
    x = randn(300, 70)
    save(tmp_path / "x.npz", np.asfortranarray(x))
    np.testing.assert_array_equal(through(tmp_path / "x.npz", x), x)


def test_npz_files_that_do_not_fit(subtract, tmp_path):
    def refused(*flags):
        return subtract("m.onnx", *(flags or ("--input", "x.npz")), status=1)

    np.savez(tmp_path / "x.npz", A, B)
    assert "need the names of the model's inputs" in refused()
    assert "x.npz: has no array 'a'" in refused("--input", "a=x.npz")
    np.savez(tmp_path / "x.npz", a=A, bb=B)
    assert "no input 'bb'. Did you mean 'b'?" in refused()
    np.savez(tmp_path / "x.npz", a=A)
    assert "input 'b'" in refused()
    np.savez(tmp_path / "x.npz", a=A, b=np.array([None]))
    assert "array 'b': holds elements of the NumPy type" in refused()

    np.savez(tmp_path / "x.npz", a=A, b=B)
    whole = (tmp_path / "x.npz").read_bytes()
    (tmp_path / "x.npz").write_bytes(whole.replace(A.tobytes(), B.tobytes()))
    assert "array 'a': is damaged: its checksum is wrong" in refused()
    (tmp_path / "x.npz").write_bytes(whole[:-30])
    assert "x.npz: is truncated or damaged" in refused()

    with zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.npy", b"")
    assert "not compressed as np.savez_compressed does" in refused()


def test_a_second_file_for_one_input_does_not_hide_the_first(subtract, tmp_path):
    np.savez(tmp_path / "x.npz", a=A, b=B)
    np.savez(tmp_path / "y.npz", a=B)
    message = subtract("m.onnx", "--input", "x.npz", "--input", "y.npz", status=2)
    assert "'a' is given both x.npz and y.npz" in message

    first, second = (ROOT / "models/lenet5/samples" / name for name in ("bag.png", "sneaker.png"))
    message = subtract(ROOT / "configs/lenet5.yaml", "--input", first, "--input", second, status=2)
    assert f"'input' is given both {first} and {second}" in message


def test_a_state_says_that_it_needs_input_sets(subtract, tmp_path):
    np.save(tmp_path / "a.npy", A)
    message = subtract("m.onnx", "--input", "a=a.npy", "--set", "state={y: b}", status=1)
    assert "input 'b'" in message and "only from one --input-set to the next" in message
