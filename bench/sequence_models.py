"""Models of text and speech: exports distilgpt2 and whisper-tiny, and downloads a Piper voice.

Every export is run in ONNX Runtime and compared with PyTorch before it is handed out.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import model_zoo
import numpy as np
import onnxruntime
import torch
import transformers
from model_zoo import Array
from torch import nn

MODELS = ("gpt2", "gpt2_cached", "whisper_tiny_encoder", "whisper_tiny_decoder")

GPT2_LAYERS = 6
CACHES = [f"{layer}.{part}" for layer in range(GPT2_LAYERS) for part in ("key", "value")]

# "The best way to learn is"
PROMPT = [464, 1266, 835, 284, 2193, 318]

OPEN_AXES = {
    "input_ids": {0: "batch", 1: "seq"},
    "attention_mask": {0: "batch", 1: "total"},
    "features": {0: "batch"},
    "speech": {0: "batch", 1: "frames"},
} | {f"past.{name}": {0: "batch", 2: "past"} for name in CACHES}


class LanguageModel(nn.Module):
    """distilgpt2. Given past keys and values, layer by layer, it also returns the longer ones."""

    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        gpt2 = transformers.GPT2LMHeadModel
        self.model = (
            gpt2.from_pretrained("distilbert/distilgpt2")
            if pretrained
            else gpt2(transformers.GPT2Config(n_layer=GPT2_LAYERS))
        )

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        logits = self.model(
            input_ids=input_ids,
            attention_mask=attention_mask,
            past_key_values=cache if past else None,
            use_cache=bool(past),
        ).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def whisper(pretrained: bool) -> Any:
    """A default WhisperConfig has whisper-tiny's sizes."""
    model = transformers.WhisperForConditionalGeneration
    if pretrained:
        return model.from_pretrained("openai/whisper-tiny")
    return model(transformers.WhisperConfig())


class SpeechEncoder(nn.Module):
    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.encoder = whisper(pretrained).model.encoder

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor]:
        return (self.encoder(features).last_hidden_state,)


class SpeechDecoder(nn.Module):
    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        self.model = whisper(pretrained)

    def forward(self, input_ids: torch.Tensor, speech: torch.Tensor) -> tuple[torch.Tensor]:
        mask = torch.ones_like(input_ids)
        decoded = self.model.model.decoder(input_ids, mask, speech, use_cache=False)
        return (self.model.proj_out(decoded.last_hidden_state),)


def build(name: str, pretrained: bool) -> nn.Module:
    torch.manual_seed(0)
    kinds: dict[str, type[nn.Module]] = {
        "whisper_tiny_encoder": SpeechEncoder,
        "whisper_tiny_decoder": SpeechDecoder,
    }
    model = kinds.get(name, LanguageModel)(pretrained)
    if not pretrained:
        model_zoo.randomize_vectors(model)
    return model.eval()


def sample_inputs(name: str, batch: int, seq: int, past: int = 0) -> dict[str, Array]:
    """Random inputs, in the order of the model's arguments."""
    rng = np.random.default_rng([batch, seq, past])
    tokens = rng.integers(100, 20000, (batch, seq))
    if name == "whisper_tiny_encoder":
        return {"features": rng.standard_normal((batch, 80, 3000), np.float32)}
    if name == "whisper_tiny_decoder":
        return {"input_ids": tokens, "speech": rng.standard_normal((batch, 1500, 384), np.float32)}
    if name == "gpt2":
        return {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}

    mask = np.ones((batch, past + seq), np.int64)
    inputs: dict[str, Array] = {"input_ids": tokens, "attention_mask": mask}
    for cache in CACHES:
        inputs[f"past.{cache}"] = rng.standard_normal((batch, 12, past, 64), np.float32)
    return inputs


def write_onnx(model: nn.Module, name: str, path: Path) -> None:
    inputs = sample_inputs(name, batch=2, seq=7, past=5)
    presents = [key.replace("past", "present") for key in inputs if key.startswith("past")]
    torch.onnx.export(
        model,
        tuple(map(torch.from_numpy, inputs.values())),
        path,
        input_names=list(inputs),
        output_names=["output", *presents],
        dynamic_axes={key: OPEN_AXES[key] for key in inputs},
        opset_version=18,
        dynamo=False,
    )


def check_export(model: nn.Module, name: str, path: Path) -> None:
    inputs = sample_inputs(name, batch=1, seq=11, past=3)
    with torch.no_grad():
        expected = model(*map(torch.from_numpy, inputs.values()))[0].numpy()
    model_zoo.require_same_answer(path, inputs, expected)


def export(name: str, folder: Path, pretrained: bool = True) -> Path:
    def write(path: Path) -> None:
        model = build(name, pretrained)
        write_onnx(model, name, path)
        check_export(model, name, path)

    return model_zoo.write_once(folder / f"{name}{'' if pretrained else '-random'}.onnx", write)


def generate(model: Path, tokens: int) -> Iterator[dict[str, Array]]:
    """The inputs of each step while ONNX Runtime continues the prompt with gpt2_cached."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    inputs = sample_inputs("gpt2_cached", 1, len(PROMPT)) | {"input_ids": np.array([PROMPT])}
    for step in range(1, tokens + 1):
        yield inputs
        logits, *caches = session.run(None, inputs)
        inputs = {
            "input_ids": logits[:, -1:].argmax(-1),
            "attention_mask": np.ones((1, len(PROMPT) + step), np.int64),
        } | {f"past.{name}": cache for name, cache in zip(CACHES, caches, strict=True)}


def download_piper() -> Path:
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return Path(huggingface_hub.hf_hub_download("rhasspy/piper-voices", file))


def piper_inputs(phonemes: int) -> dict[str, Array]:
    """The scales are the sound's noise, the length, and the durations' noise."""
    return {
        "input": np.random.default_rng(phonemes).integers(3, 60, (1, phonemes)),
        "input_lengths": np.array([phonemes]),
        "scales": np.array([0, 1, 0], np.float32),
    }
