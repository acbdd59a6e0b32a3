"""Linear models, support vector machines and distances, against ONNX Runtime."""

import pytest
from support import make_model, node, randn, refusal
from support.beside_ort import agree_on_node, assert_refused

ML = {"domain": "ai.onnx.ml"}
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]
FEATURES = 13


def numbers(count):
    return (randn(count) / 3).tolist()


@pytest.mark.parametrize("targets", [1, 3, 37])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_regressor(targets, transform):
    for x, intercepts in (randn(101, FEATURES), numbers(targets)), (randn(FEATURES), None):
        agree_on_node(
            "LinearRegressor", x, targets=targets, coefficients=numbers(targets * FEATURES),
            intercepts=intercepts, post_transform=transform, **ML,
        )  # fmt: skip


@pytest.mark.parametrize(("classes", "scores"), [(2, 1), (2, 2), (5, 5)])
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("dtype", "fdl")
def test_linear_classifier(classes, scores, transform, dtype):
    x = (randn(67, FEATURES) * 2).astype(dtype)
    x[0] = 0  # A tie.
    labels = {"classlabels_strings": list("edcba")[:classes]}
    agree_on_node(
        "LinearClassifier", x, outputs=2, coefficients=numbers(scores * FEATURES),
        intercepts=[0.0] * scores, post_transform=transform, **ML,
        **(labels if dtype == "f" else {"classlabels_ints": range(9, 9 - classes, -1)}),
    )  # fmt: skip


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("supports", [0, 1, 29])
@pytest.mark.parametrize("one_class", [0, 1])
def test_svm_regressor(kernel, supports, one_class):
    agree_on_node(
        "SVMRegressor", randn(131, FEATURES), kernel_type=kernel, kernel_params=[0.1, 0.5, 3.0],
        n_supports=supports, support_vectors=numbers(supports * FEATURES) or None, rho=[0.1],
        coefficients=numbers(supports or FEATURES), one_class=one_class, **ML,
    )  # fmt: skip


def svm_fields(per_class, probabilities=False):
    classes, vectors = len(per_class), sum(per_class)
    pairs = classes * (classes - 1) // 2
    return {
        "outputs": 2,
        "classlabels_ints": range(10, 10 + classes),
        "vectors_per_class": per_class,
        "support_vectors": numbers(vectors * FEATURES),
        "coefficients": numbers((classes - 1) * vectors),
        "kernel_params": [0.1, 0.5, 2.0],
        "rho": numbers(pairs),
        "prob_a": (-1 - abs(randn(pairs))).tolist() if probabilities else None,
        "prob_b": numbers(pairs) if probabilities else None,
        **ML,
    }


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("per_class", [[3, 4], [5, 1, 9], [2, 3, 7, 4, 1]], ids=str)
@pytest.mark.parametrize("probabilities", [False, True])
@pytest.mark.parametrize("transform", TRANSFORMS[:3])
def test_svm_classifier(kernel, per_class, probabilities, transform):
    fields = svm_fields(per_class, probabilities)
    x = randn(53, FEATURES)
    agree_on_node("SVMClassifier", x, kernel_type=kernel, post_transform=transform, **fields)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("change", [abs, float])
def test_svm_classifier_without_support_vectors(classes, change):
    agree_on_node(
        "SVMClassifier", randn(53, FEATURES), outputs=2, classlabels_strings=list("abc")[:classes],
        coefficients=[change(each) for each in numbers(classes * FEATURES)], rho=numbers(classes),
        kernel_params=[0.0, 0.0, 0.0], **ML,
    )  # fmt: skip


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
@pytest.mark.parametrize("dtype", "fd")
def test_distances(metric, dtype):
    a, b = randn(41, FEATURES, dtype=dtype), randn(19, FEATURES, dtype=dtype)
    agree_on_node("CDist", a, b, metric=metric, domain="com.microsoft")


@pytest.mark.parametrize(
    ("words", "change"),
    [
        ("rho has 1 items, but must have 3", {"rho": [0.0]}),
        ("coefficients has 1 items", {"coefficients": [0.0]}),
        ("vectors_per_class has 2 items", {"vectors_per_class": [1, 1]}),
        ("vectors_per_class holds -1", {"vectors_per_class": [4, -1, 3]}),
        ("prob_b has 0 items", {"prob_a": [0.0] * 3}),
        ("support_vectors has 7 items", {"support_vectors": [0.0] * 7}),
        ("13 features, but the model has 2", {"support_vectors": [0.0] * 12}),
        ("kernel_params has 1 items", {"kernel_params": [0.0]}),
        ("exactly one of classlabels_ints", {"classlabels_strings": list("abc")}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_malformed_svms(words, change):
    assert_refused(words, "SVMClassifier", randn(2, FEATURES), **svm_fields([1, 2, 3]) | change)


def test_too_few_features_pass_only_if_the_model_declares_them():
    x, fields = randn(2, 3), {"coefficients": numbers(8), "targets": 2, **ML}
    agree_on_node("LinearRegressor", x, **fields)

    model = make_model(node("LinearRegressor", "x", "y", **fields), {"x": ["rows", "features"]})
    assert "3 features, but the model has 4" in refusal(model, {"x": x})


def test_malformed_linear_models():
    x = randn(2, 3)
    assert_refused(
        "do not make 2 rows", "LinearRegressor", x, coefficients=numbers(3), targets=2, **ML
    )
    assert_refused(
        "3 features, but the model has 2", "LinearRegressor", x, coefficients=numbers(2), **ML
    )
    assert_refused(
        "intercepts has 2 items", "LinearClassifier", x, outputs=2, coefficients=numbers(9),
        intercepts=numbers(2), classlabels_ints=[1, 2, 3], **ML,
    )  # fmt: skip
