"""A text encoder of one layer with random weights, its tokenizer, and what it should answer."""

import json

import numpy as np
import onnx
import onnxruntime

from support.models import ints, make_model, node

WORDS = [f"w{index}" for index in range(200)]
VOCABULARY = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS])}
WIDTH, MAX_TOKENS = 16, 48
INPUTS = ["input_ids", "attention_mask", "token_type_ids"]


def sentences(count, seed=0, longest=30):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS, random.integers(1, longest))) for _ in range(count)]


def _tokenizer():
    """As many on the hub do, it asks for a truncation and a padding that nobody means."""

    def piece(name, type_id):
        return {"Sequence" if name in "AB" else "SpecialToken": {"id": name, "type_id": type_id}}

    single = [piece("[CLS]", 0), piece("A", 0), piece("[SEP]", 0)]
    return {
        "version": "1.0",
        "truncation": {
            "direction": "Right",
            "max_length": 8,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "padding": {
            "strategy": {"Fixed": 8},
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "[PAD]",
        },
        "added_tokens": [],
        "normalizer": None,
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, piece("B", 1), piece("[SEP]", 1)],
            "special_tokens": {
                name: {"id": name, "ids": [VOCABULARY[name]], "tokens": [name]}
                for name in ("[CLS]", "[SEP]")
            },
        },
        "decoder": None,
        "model": {"type": "WordLevel", "vocab": VOCABULARY, "unk_token": "[UNK]"},
    }


def encoder(
    *, seed=0, scores=0, quantised=False, masked=True, shape=("batch", "length"), words=None
):
    """With `scores`, it gives that many for each row. `words` cuts its table short."""
    random = np.random.default_rng(seed)

    def weights(*sizes):
        return random.standard_normal(sizes).astype(np.float32) / 2

    constants = {
        "words": weights(len(VOCABULARY), WIDTH)[:words],
        "types": weights(2, WIDTH),
        "mixing": weights(WIDTH, WIDTH) / 2,
        "head": weights(WIDTH, scores or 1),
        "one": np.float32(1),
        "hidden": np.float32(-1e9 if masked else 0),
        "axis": ints([1]),
        "first": ints(0),
    }
    nodes = [
        node("Gather", "words input_ids", "of_words"),
        node("Gather", "types token_type_ids", "of_types"),
        node("Add", "of_words of_types", "exact" if quantised else "x"),
    ]
    if quantised:
        nodes += [
            node("DynamicQuantizeLinear", "exact", "codes scale zero"),
            node("DequantizeLinear", "codes scale zero", "x"),
        ]
    nodes += [
        node("MatMul", "x mixing", "queries"),
        node("Transpose", "x", "keys", perm=[0, 2, 1]),
        node("MatMul", "queries keys", "affinity"),
        node("Cast", "attention_mask", "shown", to=onnx.TensorProto.FLOAT),
        node("Sub", "one shown", "not_shown"),
        node("Mul", "not_shown hidden", "flat_bias"),
        node("Unsqueeze", "flat_bias axis", "bias"),
        node("Add", "affinity bias", "biased"),
        node("Softmax", "biased", "attention"),
        node("MatMul", "attention x", "mixed"),
        node("Add", "mixed x", "last_hidden_state"),
    ]
    if scores:
        nodes += [
            node("Gather", "last_hidden_state first", "cls", axis=1),
            node("MatMul", "cls head", "logits"),
        ]
    return make_model(nodes, dict.fromkeys(INPUTS, (np.int64, shape)), constants=constants)


def write_folder(folder, task="embed", **options):
    """Returns the path of a config for it, which has the folder's name."""
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(encoder(**{"scores": int(task == "rerank")} | options), folder / "model.onnx")
    (folder / "tokenizer.json").write_text(json.dumps(_tokenizer()))
    (folder / "tokenizer_config.json").write_text(json.dumps({"model_max_length": MAX_TOKENS}))

    config = folder / f"{folder.name}.yaml"
    config.write_text(f"model: model.onnx\ntask: {task}\n")
    return config


def feed_for(*texts):
    """One row, of a text or a pair."""
    ids, types = [VOCABULARY["[CLS]"]], [0]
    for kind, text in enumerate(texts):
        ids += [*(VOCABULARY.get(word, 1) for word in text.split()), VOCABULARY["[SEP]"]]
        types += [kind] * (len(ids) - len(types))
    return dict(zip(INPUTS, (ints([ids]), ints([[1] * len(ids)]), ints([types])), strict=True))


def outputs_for(rows, **options):
    """From ONNX Runtime, with each text or pair by itself."""
    model = encoder(**options).SerializeToString()
    quiet = onnxruntime.SessionOptions()
    quiet.log_severity_level, quiet.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(model, quiet)
    feeds = [feed_for(row) if isinstance(row, str) else feed_for(*row) for row in rows]
    return [session.run(None, feed)[0][0] for feed in feeds]


def vectors_for(texts, **options):
    means = np.stack([states.mean(axis=0) for states in outputs_for(texts, **options)])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def scores_for(pairs):
    return 1 / (1 + np.exp(-np.concatenate(outputs_for(pairs, scores=1))))
