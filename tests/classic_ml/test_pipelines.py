"""What the converters write by default, from scikit-learn, LightGBM and XGBoost."""

import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType as FloatTable
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, RadiusNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from support.beside_ort import agree, assert_same, session, strings

pytestmark = pytest.mark.filterwarnings("ignore")

_random = np.random.default_rng(0)
X = _random.normal(size=[300, 6]).astype(np.float32)
AMOUNT = X[:, 0] * X[:, 1] + X[:, 2] + _random.normal(size=300) / 3
GRADE = np.digitize(AMOUNT, [-0.5, 0.5])
TARGETS = {"binary": (AMOUNT > 0).astype(int), "named": np.array(["low", "mid", "élevé"])[GRADE]}
WITH_GAPS = np.where(_random.random(X.shape) < 0.1, np.nan, X)
TEXTS = strings(*(" ".join(_random.choice(["The", "cat", "sat,", "on", "Mats!"], 6)) for _ in X))


def named(estimator):
    return type(estimator).__name__


def fit_and_agree(estimator, x, y):
    model = skl2onnx.to_onnx(estimator.fit(x[:200], y[:200]), x[:1])
    agree(model, {"X": x}, {"X": x[-1:]})


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "classifier",
    [
        DecisionTreeClassifier(),
        ensemble.RandomForestClassifier(10),
        ensemble.GradientBoostingClassifier(n_estimators=5),
        ensemble.AdaBoostClassifier(n_estimators=3),
        ensemble.BaggingClassifier(n_estimators=3),
        linear_model.LogisticRegression(),
        linear_model.SGDClassifier(loss="log_loss"),
        linear_model.RidgeClassifier(),
        svm.SVC(),
        svm.SVC(kernel="poly", probability=True),
        svm.LinearSVC(),
        CalibratedClassifierCV(GaussianNB(), cv=2),
        KNeighborsClassifier(),
        MLPClassifier([8], max_iter=5),
    ],
    ids=named,
)
def test_classifiers(classifier, target):
    fit_and_agree(classifier, X, TARGETS[target])


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.ExtraTreesRegressor(5),
        ensemble.GradientBoostingRegressor(n_estimators=5),
        linear_model.Ridge(),
        svm.SVR(),
        svm.OneClassSVM(),
        KMeans(3),
        make_pipeline(preprocessing.RobustScaler(), PCA(4), preprocessing.Normalizer()),
        make_pipeline(SelectKBest(k=3), preprocessing.Binarizer()),
        preprocessing.KBinsDiscretizer(encode="onehot-dense"),
    ],
    ids=named,
)
def test_other_estimators(estimator):
    fit_and_agree(estimator, X, AMOUNT)


@pytest.mark.parametrize("kept", [0, 1])
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, linear_model.LogisticRegression, svm.SVC])
def test_a_classifier_of_which_one_output_is_used(kind, kept):
    model = skl2onnx.to_onnx(kind().fit(X, TARGETS["named"]), X[:1])
    del model.graph.output[1 - kept]
    agree(model, {"X": X})


def test_radius_neighbours():
    """Their graph has negative indices, which ONNX Runtime refuses."""
    regressor = RadiusNeighborsRegressor(1.5).fit(X, AMOUNT)
    (y,) = session(skl2onnx.to_onnx(regressor, X[:1])).run(None, {"X": X[:20]})
    assert_same(y, regressor.predict(X[:20]).astype(np.float32)[:, None])


def test_isolation_forest():
    forest = ensemble.IsolationForest(n_estimators=3).fit(X)
    agree(skl2onnx.to_onnx(forest, X[:1], target_opset={"ai.onnx.ml": 3, "": 21}), {"X": X})


def test_a_table_with_strings_and_gaps():
    table = pd.DataFrame(
        {
            "age": WITH_GAPS[:, 0],
            "rooms": GRADE,
            "city": _random.choice(strings("Zürich", "東京", ""), 300),
            "kind": _random.choice(strings("flat", "house"), 300),
        }
    ).astype({"city": object, "kind": object})
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), preprocessing.StandardScaler()), ["age"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["rooms", "city"]),
        (preprocessing.OrdinalEncoder(), ["kind"]),
    )
    pipeline = make_pipeline(columns, ensemble.RandomForestClassifier(5))
    model = skl2onnx.to_onnx(pipeline.fit(table, TARGETS["named"]), table[:1])

    table.loc[0, "city"] = "Nowhere"
    feed = {name: table[[name]].to_numpy() for name in table}
    agree(model, feed)
    assert session(model).run(None, feed)[0].tolist() == pipeline.predict(table).tolist()


@pytest.mark.parametrize(
    "vectorizer", [CountVectorizer(), TfidfVectorizer(ngram_range=(1, 2))], ids=named
)
def test_text(vectorizer):
    pipeline = make_pipeline(vectorizer, MultinomialNB()).fit(TEXTS, GRADE)
    types = [("X", StringTensorType([None, 1]))]
    feed = {"X": np.append(TEXTS, ["", "unknown words"])[:, None]}

    # ONNX Runtime needs the default locale to be installed.
    options = {id(vectorizer): {"locale": "C.UTF-8"}}
    portable = skl2onnx.to_onnx(pipeline, initial_types=types, options=options)
    agree(portable, feed, {"X": strings([""])})

    default = skl2onnx.to_onnx(pipeline, initial_types=types)
    assert_same(session(default).run(None, feed), session(portable).run(None, feed))


def test_hashed_strings():
    words = strings(["cat"], ["é"], ["mat"])
    hasher = FeatureHasher(8, input_type="string").fit(words)
    agree(
        skl2onnx.to_onnx(hasher, initial_types=[("X", StringTensorType([None, 1]))]), {"X": words}
    )


def test_dicts():
    rows = [{"a": float(x[0]), "bé": float(x[1])} for x in X]
    pipeline = make_pipeline(DictVectorizer(), linear_model.LogisticRegression()).fit(rows, GRADE)
    types = [("X", DictionaryType(StringTensorType([1]), FloatTensorType([1])))]
    agree(skl2onnx.to_onnx(pipeline, initial_types=types), {"X": rows[0]}, {"X": {"bé": 2.0}})


@pytest.mark.parametrize("y", [*TARGETS.values(), AMOUNT], ids=[*TARGETS, "regression"])
def test_lightgbm(y):
    x = WITH_GAPS.copy()
    x[:, 5] = np.argsort(np.argsort(AMOUNT)) // 10 * 7 % 30
    kind = lightgbm.LGBMRegressor if y is AMOUNT else lightgbm.LGBMClassifier
    booster = kind(n_estimators=8, n_jobs=1, verbose=-1, min_data_per_group=2, cat_smooth=1)
    booster.fit(x, y, categorical_feature=[5])

    model = onnxmltools.convert_lightgbm(booster, initial_types=[("X", FloatTable([None, 6]))])
    agree(model, {"X": x}, {"X": x[:1]})


@pytest.mark.parametrize("y", [TARGETS["binary"], GRADE, AMOUNT], ids=[*TARGETS, "regression"])
def test_xgboost(y):
    kind = xgboost.XGBRegressor if y is AMOUNT else xgboost.XGBClassifier
    booster = kind(n_estimators=8, n_jobs=1).fit(WITH_GAPS, y)

    model = onnxmltools.convert_xgboost(booster, initial_types=[("X", FloatTable([None, 6]))])
    agree(model, {"X": WITH_GAPS}, {"X": WITH_GAPS[:1]})
