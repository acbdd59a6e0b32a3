"""Folders of tiny language models, and what they should generate.

The tokenizer has a token for each byte, so most characters beyond ASCII take several.
"""

import json

import numpy as np
import onnx
import onnxruntime

from support.decoder_graphs import VOCABULARY, Form, decoder_model, encoder_model, merged_model

SPECIAL = [
    "<|start|>",
    "<|end|>",
    "<|user|>",
    "<|assistant|>",
    "<|system|>",
    "<|en|>",
    "<|de|>",
    "<|task|>",
]
START, END = 256, 257

TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)

LAYOUTS = ["optimum", "genai", "merged", "two_files"]


def write_json(path, **values):
    path.write_text(json.dumps(values))


def write_tokenizer(folder):
    # Byte-level tokenizers spell each byte as a printable character.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    vocabulary = {chr(byte): byte for byte in printable}
    vocabulary |= {chr(256 + index): byte for index, byte in enumerate(others)}

    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    write_json(
        folder / "tokenizer.json",
        version="1.0",
        added_tokens=[
            {"id": 256 + index, "content": name, "special": True, **flags}
            for index, name in enumerate(SPECIAL)
        ],
        pre_tokenizer=byte_level,
        decoder=byte_level,
        model={"type": "BPE", "vocab": vocabulary, "merges": []},
    )
    write_json(folder / "tokenizer_config.json", chat_template=TEMPLATE, eos_token="<|end|>")


def write_folder(folder, layout="optimum", context=1024, listens=False, **form):
    """`form` is what decoder_graphs.Form takes."""
    folder.mkdir(parents=True, exist_ok=True)
    write_tokenizer(folder)
    form = Form(grouped=layout == "genai", **form)
    settings = {"vocab_size": VOCABULARY, "eos_token_id": END}

    if layout == "genai":
        about = settings | {"context_length": context, "decoder": {"filename": "decoder.onnx"}}
        write_json(folder / "genai_config.json", model=about, search={"top_k": 1})
        onnx.save(decoder_model(form, context), folder / "decoder.onnx")
        return folder

    write_json(
        folder / "config.json",
        max_position_embeddings=context,
        decoder_start_token_id=START,
        **settings,
    )
    if layout == "optimum":
        onnx.save(decoder_model(form, context), folder / "model.onnx")
    elif layout == "two_files":
        onnx.save(decoder_model(form, context), folder / "decoder_with_past_model.onnx")
        form.has_past = False
        onnx.save(decoder_model(form, context), folder / "decoder_model.onnx")
    else:
        (folder / "onnx").mkdir()
        onnx.save(merged_model(form, context), folder / "onnx/decoder_model_merged.onnx")

    if form.has_encoder:
        place = folder / "onnx" if layout == "merged" else folder
        onnx.save(encoder_model(listens), place / "encoder_model.onnx")
    return folder


def plain_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def reference_logits(tokens, source=None, **form):
    """ONNX Runtime's, for each position of the whole text in one run, with no cache."""
    form = Form(
        **{"has_past": form.get("grouped", False), "has_encoder": source is not None} | form
    )
    session = plain_session(decoder_model(form, len(tokens)))

    ids = np.array([tokens])
    feed = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "position_ids": np.arange(ids.size)[None],
    }
    if source is not None:
        source = np.array([source])
        listens = source.ndim == 3
        inputs = {"input_ids": source, "attention_mask": np.ones_like(source)}
        encoder = plain_session(encoder_model(listens))
        (feed["encoder_hidden_states"],) = encoder.run(
            None, {"input_features": source} if listens else inputs
        )

    empty = np.zeros((1, 2, 0, 16), np.float32)
    feed = {port.name: feed.get(port.name, empty) for port in session.get_inputs()}
    return session.run(["logits"], feed)[0][0]


def assert_greedy(prompt, new_tokens, source=None, banned=(END,), **form):
    """Each new token has the highest logit after those before it, up to rounding."""
    assert new_tokens
    logits = reference_logits([*prompt, *new_tokens], source, **form)[len(prompt) - 1 : -1]
    logits[:, list(banned)] = -np.inf
    shortfalls = logits.max(axis=1) - logits[np.arange(len(new_tokens)), new_tokens]
    assert shortfalls.max() < 1e-3, shortfalls
