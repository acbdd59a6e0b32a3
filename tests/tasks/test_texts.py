"""Embedding and reranking from Python, against ONNX Runtime on one text at a time."""

import json

import numpy as np
import pytest
from support import assert_close
from support.tiny_encoders import (
    MAX_TOKENS,
    WIDTH,
    WORDS,
    outputs_for,
    scores_for,
    sentences,
    vectors_for,
    write_folder,
)

import mini_infer
from mini_infer import tasks

TEXTS = sentences(150)
PAIRS = list(zip(sentences(60, 1, longest=8), TEXTS, strict=False))


def test_texts_are_batched_by_length_and_come_back_in_order(tmp_path):
    embedder = tasks.load(write_folder(tmp_path))
    assert_close(embedder.embed(iter(TEXTS)), vectors_for(TEXTS))
    assert_close(embedder.embed(TEXTS[0]), vectors_for(TEXTS[:1])[0])
    assert embedder.embed([]).shape == (0, WIDTH)

    batches = embedder.tokenize(TEXTS).batches
    padded = sum(len(batch.lengths) * max(batch.lengths) for batch in batches)
    assert len(batches) < len(TEXTS) / 5
    assert padded < 1.1 * sum(sum(batch.lengths) for batch in batches)


@pytest.mark.parametrize("options", [{"quantised": True}, {"masked": False}], ids=str)
def test_no_text_changes_the_vector_of_another(tmp_path, options):
    embedder = tasks.Embedder(write_folder(tmp_path, **options))
    assert_close(embedder.embed(TEXTS), vectors_for(TEXTS, **options))


@pytest.mark.parametrize("shape", [(1, "length"), ("batch", 40), (3, 40)], ids=str)
def test_fixed_sizes(tmp_path, shape):
    assert_close(
        tasks.Embedder(write_folder(tmp_path, shape=shape)).embed(TEXTS), vectors_for(TEXTS)
    )


def test_replicas(tmp_path):
    embedder = tasks.Embedder(write_folder(tmp_path), devices=["cpu", "cpu"], batch=3)
    assert_close(embedder.embed(TEXTS), vectors_for(TEXTS))


@pytest.mark.parametrize(("pooling", "position"), [("cls", 0), ("last", -1)])
def test_pooling(tmp_path, pooling, position):
    embedder = tasks.Embedder(write_folder(tmp_path), pooling=pooling, normalize=False)
    assert_close(
        embedder.embed(TEXTS), np.stack([states[position] for states in outputs_for(TEXTS)])
    )


def test_a_folder_of_sentence_transformers_brings_its_settings(tmp_path):
    write_folder(tmp_path)
    for name in ("onnx", "1_Pooling"):
        (tmp_path / name).mkdir()
    (tmp_path / "model.onnx").rename(tmp_path / "onnx/model.onnx")
    (tmp_path / "sentence_bert_config.json").write_text('{"max_seq_length": 40}')
    modes = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps(modes))

    embedder = tasks.Embedder(tmp_path, normalize=False)
    assert embedder.max_tokens == 40
    assert_close(embedder.embed(TEXTS[0]), outputs_for(TEXTS[:1])[0][0])

    (tmp_path / "1_Pooling/config.json").write_text('{"pooling_mode_max_tokens": true}')
    with pytest.raises(mini_infer.Error, match="pools by max_tokens"):
        tasks.Embedder(tmp_path)

    (tmp_path / "modules.json").write_text('[{"type": "sentence_transformers.models.Dense"}]')
    with pytest.raises(mini_infer.Error, match="a Dense layer follows the pooling"):
        tasks.Embedder(tmp_path)


def test_truncation_is_reported_and_keeps_the_closing_token(tmp_path):
    fitting, too_long = (" ".join(WORDS[:count]) for count in (MAX_TOKENS - 2, MAX_TOKENS - 1))
    with pytest.warns(tasks.TruncationWarning, match="1 of 2 texts were cut to 48 tokens"):
        vectors = tasks.Embedder(write_folder(tmp_path)).embed([fitting, too_long])
    assert_close(vectors, vectors_for([fitting, fitting]))


def test_reranking(tmp_path):
    reranker = tasks.load(write_folder(tmp_path, "rerank"))
    assert_close(reranker.score(PAIRS), scores_for(PAIRS))

    expected = scores_for([("w1 w2", text) for text in TEXTS[:9]])
    indices, scores = zip(*reranker.rank("w1 w2", TEXTS[:9]), strict=True)
    assert list(indices) == np.argsort(-expected).tolist()
    assert_close(np.float32(scores), np.sort(expected)[::-1])


def test_a_model_may_ask_for_raw_scores(tmp_path):
    config = write_folder(tmp_path, "rerank", scores=2)
    described = {"sentence_transformers": {"activation_fn": "torch.nn.modules.linear.Identity"}}
    (tmp_path / "config.json").write_text(json.dumps(described))

    logits = np.stack(outputs_for(PAIRS, scores=2))
    assert_close(tasks.Reranker(config).score(PAIRS), logits[:, 1] - logits[:, 0])


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ([1], "not int"),
        ([("w1", "w2")], "not tuple"),
        (["\ud800"], "surrogate"),
        ([b"w"], "not bytes"),
    ],
)
def test_what_is_no_text_is_refused(tmp_path, texts, cause):
    with pytest.raises(mini_infer.Error, match=cause):
        tasks.Embedder(write_folder(tmp_path)).embed(texts)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"task": "rerank"}, "its task is rerank, not embed"),
        ({"min_score": 0.5}, "`min_score` needs a `task` of detect"),
        ({"max_tokens": 2}, "leaves no room"),
        ({"tokenizer": "absent.json"}, "absent.json"),
        ({"tokenizer": __file__}, "is no tokenizer.json"),
        ({"outputs.pooled": {}}, "no output 'pooled'"),
        ({"inputs.input_ids": "ids.npy"}, "makes its inputs from `texts`"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, settings, cause):
    with pytest.raises(mini_infer.Error, match=cause):
        tasks.Embedder(write_folder(tmp_path), **settings)


def test_an_encoder_is_no_reranker(tmp_path):
    write_folder(tmp_path)
    with pytest.raises(mini_infer.Error, match="needs one score for each pair"):
        tasks.Reranker(tmp_path / "model.onnx").score(PAIRS)
