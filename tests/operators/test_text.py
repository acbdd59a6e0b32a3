"""The operators on strings."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, int4
from onnx import TensorProto, helper
from support.beside_ort import agree_on_node, assert_refused, assert_same, result, strings

MICROSOFT = {"domain": "com.microsoft"}
WORDS = strings("Élan", "the", "", "THE", "Straße", "ΣΟΦΊΑ", "a\0b", "日本", "İi")
SENTENCES = strings("the cat, the hat", "", "  é  a;bb;;ccc ", "naïve café_2", ";", "aaa")


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def random_words(shape, letters="ab", seed=0):
    return np.random.default_rng(seed).choice(strings("", *letters, letters), shape)


@pytest.mark.parametrize("op", ["Equal", "StringConcat"])
@pytest.mark.parametrize(
    "shapes", [([3, 1, 5], [4, 1]), ([7], [1]), ([0, 2], [2]), ([2, 3], [2, 3])]
)
def test_pairs_are_broadcast(op, shapes):
    agree_on_node(op, random_words(shapes[0]), random_words(shapes[1], seed=1))


@pytest.mark.parametrize("pattern", ["", "[a-z]+", "(?i)the|..", r"\pL+", "a.b"])
def test_regex_full_match(pattern):
    agree_on_node("RegexFullMatch", WORDS, pattern=pattern)


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
@pytest.mark.parametrize("sensitive", [0, 1])
@pytest.mark.parametrize("stopwords", [None, ["the", "élan"]])
def test_normalizer(action, sensitive, stopwords):
    fields = dict(case_change_action=action, is_case_sensitive=sensitive, stopwords=stopwords)
    words = WORDS[["\0" not in word for word in WORDS]]
    for x in words, words[None], strings("the"):
        agree_on_node("StringNormalizer", x, is_open=x.ndim == 1, locale="C.UTF-8", **fields)


@pytest.mark.parametrize(("locale", "upper"), [(None, "É"), ("de_DE.UTF-8", "É"), ("C", "é")])
def test_a_locale_with_the_usual_cases_need_not_be_installed(locale, upper):
    y = result("StringNormalizer", strings("éa"), case_change_action="UPPER", locale=locale)
    assert_same(y, [strings(upper + "A")])


@pytest.mark.parametrize("delimiter", [None, ";", " ", "aa", "é"])
@pytest.mark.parametrize("maxsplit", [None, 0, 1, 2])
def test_split(delimiter, maxsplit):
    x = SENTENCES.reshape(2, 3)
    agree_on_node("StringSplit", x, outputs=2, delimiter=delimiter, maxsplit=maxsplit)


def test_split_knows_all_whitespace():
    """ONNX Runtime knows only the space, against the specification."""
    y = result("StringSplit", strings("\ta\nb \r\nc\n"), outputs=2)
    assert_same(y, [strings(["a", "b", "c"]), np.int64([3])])


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "fields",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\b\w\w+\b", "mincharnum": 3},
        {"tokenexp": "a|aa|.;", "mincharnum": 2},
        {"tokenexp": "a*"},
        {"tokenexp": "."},
        {"separators": [""]},
        {"separators": [" ", "[;,]"]},
        {"separators": [";+", "^.", "é"], "mincharnum": 2},
        {"separators": ["a*"]},
    ],
    ids=str,
)
def test_tokenizer(mark, fields):
    fields = {"mark": mark, "mincharnum": 1, "pad_value": "#", **fields, **MICROSOFT}
    for x in SENTENCES, SENTENCES.reshape(3, 2), strings("", ""):
        agree_on_node("Tokenizer", x, **fields)


@pytest.mark.parametrize("fields", [{}, {"seed": -7, "positive": 0}])
def test_murmur_hash(fields):
    numbers = [np.arange(6).reshape(2, 3).astype(dtype) * 999 for dtype in "iIlLfd"]
    for x in WORDS, SENTENCES, *numbers:
        agree_on_node("MurmurHash3", x, **fields, **MICROSOFT)


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(axis, is_sorted):
    agree_on_node("Unique", random_words([19, 2], "éB"), outputs=4, axis=axis, sorted=is_sorted)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 1, 0), (1, 3, 2), (2, 2, 5)])
@pytest.mark.parametrize("pool_field", ["pool_strings", "pool_int64s"])
def test_ngrams_have_the_weights_of_their_places_in_the_pool(
    mode, shortest, longest, skips, pool_field
):
    tokens = strings("a", "é", "cc", "d") if pool_field == "pool_strings" else np.arange(4) - 1
    pool = tokens[[0, 2, *(0, 1), *(1, 0), *(2, 2), *(0, 1, 2), *(1, 1, 1)]].tolist()
    x = np.random.default_rng(0).choice(tokens, [5, 23])
    for each in x, x[0]:
        agree_on_node(
            "TfIdfVectorizer", each, mode=mode, min_gram_length=shortest, max_gram_length=longest,
            max_skip_count=skips, ngram_counts=[0, 2, 8], ngram_indexes=[3, 0, 6, 1, 5, 2, 4],
            weights=[0.5, 2.0, 3.0, 4.5, 5.0, 6.0, 7.0], **{pool_field: pool},
        )  # fmt: skip


def test_numbers_become_text():
    floats = [1, 0.1, -0.0, 1e-7, 314.15926, 60000, np.nan, np.inf, -np.inf]
    integers = [np.array([np.iinfo(each).min, np.iinfo(each).max], each) for each in "bBhHiIlL"]
    for x in *(np.array(floats, each) for each in "efd"), *integers, np.array([True, False]):
        agree_on_node("Cast", x, to=TensorProto.STRING)


@pytest.mark.parametrize("dtype", "efd")
def test_text_becomes_floats(dtype):
    x = strings("1", " -2.5", "+1E3", "1e-5", ".5", "NaN", "inf", "+INF", "-Inf", "1e50")
    agree_on_node("Cast", x, to=code_of(dtype), tolerance=0)


@pytest.mark.parametrize("dtype", "?bBilL")
def test_text_becomes_integers(dtype):
    x = strings("0", "-3", "+5", " 300", "100.5", "9007199254740993")
    agree_on_node("Cast", x, to=code_of(dtype))


@pytest.mark.parametrize("dtype", [bfloat16, float8_e4m3fn, int4])
def test_text_and_the_types_that_numpy_lacks(dtype):
    texts, numbers = strings("-3", "0", "7"), np.array([-3, 0, 7], dtype)
    assert_same(result("CastLike", numbers, texts), [texts])
    assert result("CastLike", texts, numbers)[0].tobytes() == numbers.tobytes()


def test_bad_input_is_refused():
    assert_refused("'12 apples' is no number", "Cast", strings("12 apples"), to=TensorProto.FLOAT)
    assert_refused("'inf' is no number", "Cast", strings("inf"), to=TensorProto.INT64)
    assert_refused("not valid: missing", "RegexFullMatch", WORDS, pattern="(")
    assert_refused("must be string", "StringConcat", WORDS, np.float32([1]))
    assert_refused("one row", "StringNormalizer", SENTENCES.reshape(2, 3))
    assert_refused("UTF-8", "StringNormalizer", strings(b"\xff"), case_change_action="LOWER")

    fields = {"mark": 0, "mincharnum": 1, "pad_value": "", **MICROSOFT}
    assert_refused("separators or tokenexp", "Tokenizer", WORDS, **fields)
    assert_refused("UTF-8", "Tokenizer", strings("a", b"\xc3"), tokenexp="a", **fields)
