"""Greedy output equals Transformers', for pretrained models and for random ones of other families.

Each is exported as users do it, with Optimum or with onnxruntime-genai's builder.
"""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from mini_infer import Generator

transformers = pytest.importorskip("transformers")
pytest.importorskip("optimum.exporters.onnx")

import torch  # noqa: E402
from huggingface_hub import snapshot_download  # noqa: E402
from optimum.exporters.onnx import main_export  # noqa: E402

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GREEDY = {"max_new_tokens": 40, "do_sample": False, "num_beams": 1}


def export(source, folder, exporter, task="text-generation-with-past"):
    if exporter == "optimum":
        main_export(str(source), folder, task=task, do_validation=False)
    else:
        command = [
            sys.executable,
            "-m",
            "onnxruntime_genai.models.builder",
            "-e",
            "cpu",
            "-p",
            "fp32",
        ]
        command += ["-i", source, "-o", folder, "-c", folder / "cache"]
        subprocess.run([*command, "--extra_options", "hf_token=false"], check=True)
    return folder


@pytest.mark.parametrize(
    ("name", "exporter"), [(SMOL, "optimum"), (SMOL, "genai"), ("distilbert/distilgpt2", "optimum")]
)
def test_pretrained_text(name, exporter, tmp_path):
    source = snapshot_download(name)
    generator = Generator(export(source, tmp_path, exporter))
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)

    prompts = ["Once upon a time", "Der Bär 🐻 sagt:", "One, two, three, and so on. " * 40]
    if tokenizer.chat_template:
        prompts.append([{"role": "user", "content": "What is the capital of France?"}])

    streams = [generator.stream(prompt, max_new_tokens=40) for prompt in prompts]
    for prompt, stream in zip(prompts, streams, strict=True):
        if isinstance(prompt, str):
            ids = tokenizer.encode(prompt)
        else:
            ids = tokenizer.apply_chat_template(prompt, add_generation_prompt=True)
        given = torch.tensor([ids])
        new = model.generate(given, attention_mask=torch.ones_like(given), **GREEDY)[0, len(ids) :]

        assert stream.prompt_tokens == ids
        assert "".join(stream) == tokenizer.decode(new, skip_special_tokens=True).rstrip("\ufffd")


def test_t5(tmp_path):
    source = snapshot_download("google-t5/t5-small")
    export(source, tmp_path, "optimum", "text2text-generation-with-past")
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(source)

    for target in tmp_path, tmp_path / "decoder_with_past_model.onnx":
        generator = Generator(target)
        for language in "German", "French":
            prompt = f"translate English to {language}: The old house by the river is wonderful."
            expected = model.generate(**tokenizer(prompt, return_tensors="pt"), **GREEDY)[0]
            assert generator.generate(prompt) == tokenizer.decode(
                expected, skip_special_tokens=True
            )


def test_whisper(tmp_path):
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice
    from scipy.signal import resample_poly

    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    files = [hf_hub_download("rhasspy/piper-voices", voice + ending) for ending in ("", ".json")]
    (speech,) = PiperVoice.load(*files).synthesize("The weather is lovely today.")
    sound = resample_poly(speech.audio_float_array, 16000, speech.sample_rate)

    source = snapshot_download("openai/whisper-tiny")
    generator = Generator(
        export(source, tmp_path, "optimum", "automatic-speech-recognition-with-past")
    )
    processor = transformers.AutoProcessor.from_pretrained(source)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(source)
    features = processor(sound, sampling_rate=16000, return_tensors="pt").input_features
    ours = np.from_dlpack(generator._listener.features(sound))
    np.testing.assert_allclose(ours, features, atol=1e-3)

    for options in {}, {"language": "de"}:
        expected = processor.decode(model.generate(features, **options, **GREEDY)[0], True)
        assert generator.generate(sound, max_new_tokens=40, **options) == expected
    assert "weather is lovely" in generator.generate(sound)


SIZES = {
    "vocab_size": 512,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "initializer_range": 0.15,
    "tie_word_embeddings": False,  # Or else a random Gemma only repeats its last token.
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
WINDOWED = {"head_dim": 32, "sliding_window": 48, "query_pre_attn_scalar": 32}
FAMILIES = {
    "qwen2": {},
    "qwen3": {"head_dim": 32},
    "gemma": {"head_dim": 32},
    # Optimum leaves the attention's soft cap out, and the builder gives the odd layers the window.
    "gemma2": WINDOWED
    | {"attn_logit_softcapping": None, "layer_types": ["full_attention", "sliding_attention"]},
    "gemma3_text": WINDOWED | {"num_hidden_layers": 6},  # The sixth has no window.
    "phi": {"num_key_value_heads": 4},
    "phi3": {"original_max_position_embeddings": 1024},
}


@pytest.mark.parametrize("exporter", ["optimum", "genai"])
@pytest.mark.parametrize("family", FAMILIES)
def test_random_weights(family, exporter, tmp_path):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES | FAMILIES[family])
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="eager"
    ).eval()
    model.save_pretrained(tmp_path / "source")
    for name in "tokenizer.json", "tokenizer_config.json":
        shutil.copy(f"{snapshot_download(SMOL)}/{name}", tmp_path / "source")
    generator = Generator(export(tmp_path / "source", tmp_path / "onnx", exporter))

    prompts = [torch.randint(3, 512, [length]).tolist() for length in (1, 30, 300)]
    streams = [generator.stream(prompt, max_new_tokens=40, min_new_tokens=40) for prompt in prompts]
    for prompt, tokens in zip(prompts, map(list, streams), strict=True):
        with torch.no_grad():
            logits = model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
        logits[:, 2] = -torch.inf
        assert (logits.max(dim=1).values - logits[range(40), tokens]).max() < 1e-3
