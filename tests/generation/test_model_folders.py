"""Finding a model's files and settings, and saying what is wrong with them."""

import json
import shutil

import onnx
import pytest
from support.decoder_graphs import Form, decoder_model
from support.tiny_decoders import write_folder, write_json

from mini_infer import Error, Generator

PROMPT = [3, 4, 5]


@pytest.fixture
def expected(generator):
    return generator.generate(PROMPT, max_new_tokens=6)


def test_variants_in_an_onnx_folder(tmp_path, expected):
    (write_folder(tmp_path) / "onnx").mkdir()
    (tmp_path / "model.onnx").rename(tmp_path / "onnx/model_q4.onnx")
    assert Generator(tmp_path).generate(PROMPT, max_new_tokens=6) == expected

    shutil.copy(tmp_path / "onnx/model_q4.onnx", tmp_path / "onnx/model_fp16.onnx")
    with pytest.raises(
        Error, match=r"name one of its decoders: .*model_fp16.onnx, .*model_q4.onnx"
    ):
        Generator(tmp_path)
    assert Generator(tmp_path / "onnx/model_q4.onnx").encode("a") == [97]


def test_a_config_names_the_folder(tmp_path, expected):
    write_folder(tmp_path / "tiny")
    (tmp_path / "tiny.yaml").write_text("model: tiny\nthreads: 1\n")
    assert Generator(tmp_path / "tiny.yaml", max_new_tokens=6).generate(PROMPT) == expected


def test_defaults_come_from_the_folder(tmp_path, generator, expected):
    sampling = {"temperature": 0.7, "top_k": 9, "top_p": 0.9, "repetition_penalty": 1.3}
    path = write_folder(tmp_path) / "generation_config.json"
    path.write_text(json.dumps({"do_sample": True, "max_new_tokens": 9, **sampling}), "utf-8-sig")
    sampled = generator.generate(PROMPT, seed=1, max_new_tokens=9, **sampling)
    assert Generator(tmp_path).generate(PROMPT, seed=1) == sampled

    write_json(path, temperature=0.7, eos_token_id=[1000, expected[3]], top_k=None)
    assert Generator(tmp_path).generate(PROMPT) == expected[: expected.index(expected[3])]


def test_the_last_file_decides_whether_to_sample(tmp_path, generator, expected):
    write_json(write_folder(tmp_path, "genai") / "generation_config.json", do_sample=True)
    config = json.loads((tmp_path / "genai_config.json").read_text())

    write_json(tmp_path / "genai_config.json", **config | {"search": {"do_sample": False}})
    assert Generator(tmp_path).generate(PROMPT, max_new_tokens=6) == expected

    write_json(tmp_path / "genai_config.json", **config | {"search": {"temperature": 9}})
    options = {"seed": 1, "max_new_tokens": 9}
    sampled = generator.generate(PROMPT, temperature=9, top_k=50, **options)
    assert Generator(tmp_path).generate(PROMPT, **options) == sampled


def test_genai_config_renames_the_inputs(tmp_path, expected):
    write_folder(tmp_path, "genai")
    model = onnx.load(tmp_path / "decoder.onnx")

    def renamed(name):
        return name.replace("past_key_values.", "old").replace("input_ids", "ids")

    for port in model.graph.input:
        port.name = renamed(port.name)
    for node in model.graph.node:
        node.input[:] = map(renamed, node.input)
    onnx.save(model, tmp_path / "decoder.onnx")

    config = json.loads((tmp_path / "genai_config.json").read_text())
    config["model"]["decoder"] |= {
        "num_hidden_layers": 2,
        "inputs": {
            "input_ids": "ids",
            **{f"past_{p}_names": f"old%d.{p}" for p in ("key", "value")},
        },
        "outputs": {f"present_{p}_names": f"present.%d.{p}" for p in ("key", "value")},
    }
    write_json(tmp_path / "genai_config.json", **config)
    assert Generator(tmp_path).generate(PROMPT, max_new_tokens=6) == expected


def add_input(folder):
    model = onnx.load(folder / "model.onnx")
    model.graph.input.append(onnx.helper.make_tensor_value_info("pixel_values", 1, [1]))
    onnx.save(model, folder / "model.onnx")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda folder: (folder / "model.onnx").unlink(), "holds no ONNX file"),
        (lambda folder: (folder / "config.json").unlink(), "neither config.json nor"),
        (lambda folder: (folder / "config.json").write_text("{"), r"config.json: it is not JSON"),
        (
            lambda folder: write_json(folder / "generation_config.json", eos_token_id="x"),
            "generation_config.json: eos_token_id must be a whole number, or a list",
        ),
        (
            lambda folder: onnx.save(decoder_model(Form(has_past=False), 9), folder / "model.onnx"),
            "takes no past keys and values",
        ),
        (add_input, "the input 'pixel_values'"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
        (
            lambda folder: (folder / "tokenizer.json").write_text("[]"),
            "is no tokenizer.json",
        ),
        (lambda folder: (folder / "tokenizer_config.json").unlink(), "no chat template"),
    ],
)
def test_a_damaged_folder(tmp_path, damage, message):
    damage(write_folder(tmp_path / "model"))
    with pytest.raises(Error, match=message):
        Generator(tmp_path / "model").generate([{"role": "user", "content": "Hi"}])


def test_a_decoder_without_its_encoder(tmp_path):
    write_folder(tmp_path, "two_files", has_encoder=True)
    (tmp_path / "encoder_model.onnx").unlink()
    with pytest.raises(Error, match=r"needs encoder_model\.onnx beside it"):
        Generator(tmp_path)
