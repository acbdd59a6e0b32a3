"""Small models on trees, strings and maps, for the operators that ONNX's cases leave out."""

import numpy as np
from onnx import TensorProto, helper
from random_trees import FEATURES, trees_by_id, trees_by_position
from support import make_model, node, randn

TABLE = {"x": ["n", FEATURES]}
WORDS = {"x": (object, ["n"])}
LABELS = ["a", "é", "1"]


def ml(op, inputs, outputs, **fields):
    return node(op, inputs, outputs, domain="ai.onnx.ml", **fields)


def numbers(count):
    return randn(count).tolist()


def at_version(version, model):
    model.opset_import[1].version = version
    return model


def of_a_map(keys, values, tested):
    model = make_model(tested, {})
    declared = helper.make_map_type_proto(keys, helper.make_tensor_type_proto(values, []))
    model.graph.input.append(helper.make_value_info("x", declared))
    return model


def predictors():
    random = np.random.default_rng(0)

    def trees(prefix, targets):
        return trees_by_id(random, prefix, lambda: [(random.integers(targets), 0.5)], 2, 2)

    zipped = ml("ZipMap", "scores", "y", classlabels_strings=LABELS)
    svm = {"kernel_type": "RBF", "kernel_params": [1.0, 0.0, 2.0]}
    svm["support_vectors"] = numbers(3 * FEATURES)
    classifiers = {
        "TreeEnsembleClassifier": trees("class", 3),
        "LinearClassifier": {"coefficients": numbers(3 * FEATURES), "intercepts": numbers(3)},
        "SVMClassifier": svm
        | {"vectors_per_class": [1, 1, 1], "coefficients": numbers(6)}
        | {name: numbers(3) for name in ("rho", "prob_a", "prob_b")},
    }
    for op, fields in classifiers.items():
        classify = ml(op, "x", "label scores", classlabels_strings=LABELS, **fields)
        yield make_model([classify, zipped], TABLE, "label y")

    regressors = {
        "TreeEnsembleRegressor": trees("target", 2) | {"n_targets": 2, "base_values": numbers(2)},
        "TreeEnsemble": trees_by_position(random, 2, np.float32, [0, 1], 2, 3),
        "LinearRegressor": {"coefficients": numbers(2 * FEATURES), "targets": 2},
        "SVMRegressor": svm | {"n_supports": 3, "coefficients": numbers(3), "rho": [0.0]},
    }
    for op, fields in regressors.items():
        yield at_version(5, make_model(ml(op, "x", "y", **fields), TABLE))


def transformers():
    prepared = [
        ml("Imputer", "x", "a", imputed_value_floats=numbers(FEATURES)),
        ml("Scaler", "a", "b", offset=numbers(FEATURES), scale=[2.0]),
        ml("Normalizer", "b", "c", norm="L2"),
        ml("FeatureVectorizer", "c x", "d", inputdimensions=[2, 7]),
        node("CDist", "d d", "y", domain="com.microsoft"),
    ]
    yield make_model(prepared, TABLE)

    encoded = [
        ml("CategoryMapper", "x", "a", cats_strings=LABELS, cats_int64s=[0, 1, 2]),
        ml("OneHotEncoder", "a", "y", cats_int64s=[2, 0]),
    ]
    yield make_model(encoded, WORDS)

    strings, integers = TensorProto.STRING, TensorProto.INT64
    yield of_a_map(strings, integers, ml("DictVectorizer", "x", "y", string_vocabulary=LABELS))
    for form in "DENSE", "SPARSE":
        yield of_a_map(integers, strings, ml("CastMap", "x", "y", map_form=form, max_map=3))


def text():
    grams = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 1, "mode": "TFIDF"}
    grams |= {"pool_strings": LABELS, "ngram_counts": [0, 1], "ngram_indexes": [1, 0]}
    common = {"domain": "com.microsoft", "mark": 1, "mincharnum": 1, "pad_value": "#"}

    for way in {"tokenexp": r"\w+"}, {"separators": [" ", ",+"]}:
        nodes = [
            node("Tokenizer", "x", "tokens", **common, **way),
            node("MurmurHash3", "tokens", "hashes", domain="com.microsoft"),
            node("TfIdfVectorizer", "tokens", "y", weights=numbers(2), **grams),
        ]
        yield make_model(nodes, WORDS, "hashes y")

    there_and_back = [
        node("Cast", "x", "a", to=TensorProto.INT4),
        node("Cast", "a", "y", to=TensorProto.STRING),
    ]
    yield make_model(there_and_back, WORDS)


def models():
    yield from (*predictors(), *transformers(), *text())
