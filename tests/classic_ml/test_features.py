"""Encoders, scalers and maps, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import ints, make_model, node, randn
from support.beside_ort import (
    agree,
    agree_on_node,
    assert_refused,
    assert_same,
    result,
    session,
    strings,
)

ML = {"domain": "ai.onnx.ml"}
FLOAT, DOUBLE = TensorProto.FLOAT, TensorProto.DOUBLE
INT64, STRING = TensorProto.INT64, TensorProto.STRING
LISTS = {
    "strings": strings("b", "", "é", "b", "unknown"),
    "int64s": ints([5, -1, 2**40, 5, 77]),
    "floats": np.float32([0.1, 0, -np.inf, 0.1, 77]),
}


@pytest.mark.parametrize("version", [2, 4])
@pytest.mark.parametrize("keys", LISTS)
@pytest.mark.parametrize("values", LISTS)
def test_label_encoder(version, keys, values):
    lists = {
        f"keys_{keys}": LISTS[keys][:4].tolist(),
        f"values_{values}": LISTS[values][1:].tolist(),
    }
    for defaults in {}, {f"default_{values[:-1]}": LISTS[values].tolist()[0]}:
        agree_on_node("LabelEncoder", LISTS[keys][None], version=version, **lists, **defaults, **ML)


def test_label_encoder_with_tensors_zeros_and_nans():
    x = np.float64([-0.0, np.nan, -np.nan, 0.1, np.float32(0.1)])
    fields = {"keys_tensor": np.float64([0, np.nan, 0.1]), "values_tensor": strings("a", "b", "c")}
    agree_on_node("LabelEncoder", x, version=4, default_tensor=strings("?"), **fields, **ML)

    for values in np.int16([3]), np.float64([3]):
        fields = {"keys_strings": ["b"], "values_tensor": values}
        agree_on_node("LabelEncoder", LISTS["strings"], version=4, **fields, **ML)


@pytest.mark.parametrize("x", [LISTS["strings"], ints([[0, 3], [5, -1]])], ids=["from", "to"])
def test_strings_and_integers_in_both_directions(x):
    names = LISTS["strings"][:4].tolist()
    agree_on_node("LabelEncoder", x, classes_strings=names, default_int64=9, **ML)
    agree_on_node("CategoryMapper", x, cats_strings=names, cats_int64s=[5, 3, 5, 0], **ML)


def test_one_hot_encoder():
    agree_on_node("OneHotEncoder", LISTS["strings"], cats_strings=["é", "b", ""], **ML)
    for x in ints([[1, 7], [0, -2]]), np.float32([1.7, np.nan, -0.5, 1e30]), np.float64([-2]):
        agree_on_node("OneHotEncoder", x, cats_int64s=[0, 1, -2, 1], **ML)


@pytest.mark.parametrize("x", [randn(5), randn(3, 5), randn(2, 3, 5), LISTS["strings"][None]])
def test_array_feature_extractor(x):
    for indices in ints([4, 0, 0]), ints([[1], [2]]), ints(3):
        agree_on_node("ArrayFeatureExtractor", x, indices, **ML)


@pytest.mark.parametrize("dtype", "fdli")
def test_scaling_and_joining(dtype):
    x = (randn(1301, 7) * 4).astype(dtype)
    x[0], x[1] = 0, -abs(x[1]) - 1

    for norm in "MAX", "L1", "L2":
        agree_on_node("Normalizer", x, norm=norm, **ML)
    for count in 1, 7:
        agree_on_node("Scaler", x, offset=randn(count).tolist(), scale=randn(count).tolist(), **ML)
    agree_on_node("FeatureVectorizer", x, x[:, :2], x[:, 3:], inputdimensions=[5, 3, 4], **ML)


def test_scaling_keeps_the_digits_of_doubles():
    assert_same(result("Scaler", np.array([[1e9 + 1]]), offset=[1e9], **ML), [np.float32([[1]])])


@pytest.mark.parametrize("dtype", "fdli")
def test_binarizer(dtype):
    x = np.array([[-1, 1, 2]], dtype)
    assert_same(result("Binarizer", x, threshold=1.0, **ML), [np.array([[0, 0, 1]], dtype)])


@pytest.mark.parametrize("count", [1, 3])
def test_imputer(count):
    x = np.float32([[np.nan, 0, 1], [0, np.nan, np.nan]])
    floats = {"imputed_value_floats": [5.0, 6.0, 7.0][:count], **ML}
    agree_on_node("Imputer", x, **floats)
    agree_on_node("Imputer", x, replaced_value_float=np.nan, **floats)

    integers = {"imputed_value_int64s": [2**60 + 1, 6, 7][:count], "replaced_value_int64": -1}
    agree_on_node("Imputer", ints([[-1, 0, -1]]), **integers, **ML)


@pytest.mark.parametrize(
    "labels", [{"classlabels_int64s": [5, -3, 4, 5]}, {"classlabels_strings": ["é", "b", "", "B"]}]
)
@pytest.mark.parametrize("shape", [[3, 4], [4], [0, 4]])
def test_zip_map_sorts_its_keys(labels, shape):
    agree_on_node("ZipMap", randn(*shape), **labels, **ML)


def of_a_map(op, keys, values, **fields):
    model = make_model(node(op, "x", "y", **fields, **ML), {})
    held = helper.make_tensor_type_proto(values, [])
    model.graph.input.append(helper.make_value_info("x", helper.make_map_type_proto(keys, held)))
    return model


def test_dict_vectorizer():
    model = of_a_map("DictVectorizer", STRING, FLOAT, string_vocabulary=["é", "a", "b", "é"])
    agree(model, {"x": {"b": 1.5, "other": 2.0, "é": -1.0}})


@pytest.mark.parametrize(
    ("values", "expected"),
    [(INT64, ints([0, 2**60 + 1])), (DOUBLE, np.array([0, 0.1])), (STRING, strings("", "é"))],
)
def test_dict_vectorizer_with_values_that_onnx_runtime_takes_from_no_dict(values, expected):
    model = of_a_map("DictVectorizer", INT64, values, int64_vocabulary=[3, -7])
    assert_same(session(model).run(None, {"x": {-7: expected[1]}}), [expected[None]], tolerance=0)


@pytest.mark.parametrize("cast_to", ["TO_FLOAT", "TO_STRING", "TO_INT64"])
@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
def test_cast_map(cast_to, form):
    fields = {"cast_to": cast_to, "map_form": form, "max_map": 5}
    of_floats = of_a_map("CastMap", INT64, FLOAT, **fields)
    numbers = {3: -2.75, 9: 1.0, 0: 40.0}
    agree(of_floats, {"x": numbers}, {"x": {1: 7.0}})

    texts = {key: f"{number:f}" for key, number in numbers.items()}
    assert_same(
        session(of_a_map("CastMap", INT64, STRING, **fields)).run(None, {"x": texts}),
        session(of_floats).run(None, {"x": numbers}),
    )


def test_bad_input_is_refused():
    words, x = LISTS["strings"], randn(2, 3)
    assert_refused(
        "'é', is not among", "OneHotEncoder", words, cats_strings=["b", ""], zeros=0, **ML
    )
    assert_refused("index 3 is outside", "ArrayFeatureExtractor", x, ints([3]), **ML)
    assert_refused("one for each feature", "Scaler", x, scale=[1.0, 2.0], **ML)
    assert_refused("a score for each label", "ZipMap", x, classlabels_int64s=[1], **ML)
    assert_refused("must be one map", "DictVectorizer", x, int64_vocabulary=[1], **ML)
    assert_refused("one for each input", "FeatureVectorizer", x, inputdimensions=[1, 2], **ML)

    encoder = {"version": 2, "keys_strings": ["a", "b"], **ML}
    assert_refused("one for each key", "LabelEncoder", words, values_int64s=[1], **encoder)
    assert_refused("the keys are string", "LabelEncoder", x, values_int64s=[1, 2], **encoder)
