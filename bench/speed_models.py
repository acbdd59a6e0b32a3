"""The models that only the speed benchmark uses: exports them to ONNX, or quantises an export.

    python bench/speed_models.py gpt2 gpt2_cached efficientnet_b0 resnet50_int8

The standard ones of model_zoo.py can be named too. Each file's path is printed.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import model_zoo
import onnx
import timm
import torch
import transformers
from onnxruntime import quantization
from torch import nn

CALIBRATION_BATCHES = 4


class LanguageModel(nn.Module):
    """distilgpt2. Given past keys and values, layer by layer, it also returns the longer ones."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")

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


def export_gpt2(path: Path, cached: bool) -> None:
    past_length = 5 if cached else 0
    caches = [f"{layer}.{part}" for layer in range(6 * cached) for part in ("key", "value")]
    past = [torch.randn(2, 12, past_length, 64) for _ in caches]
    tokens = torch.ones(2, 7, dtype=torch.int64)
    mask = torch.ones(2, past_length + 7, dtype=torch.int64)

    axes = {"input_ids": {0: "batch", 1: "seq"}, "attention_mask": {0: "batch", 1: "total"}}
    axes |= {f"past.{name}": {0: "batch", 2: "past"} for name in caches}
    torch.onnx.export(
        LanguageModel().eval(),
        (tokens, mask, *past),
        path,
        input_names=list(axes),
        output_names=["logits", *(f"present.{name}" for name in caches)],
        dynamic_axes=axes,
        opset_version=18,
        dynamo=False,
    )


def export_batched(model: nn.Module, sample: torch.Tensor, path: Path) -> None:
    torch.onnx.export(
        model.eval(),
        (sample,),
        path,
        input_names=["input"],
        output_names=["output"],
        dynamic_axes={"input": {0: "batch"}},
        opset_version=18,
        dynamo=False,
    )


def export_timm(name: str, path: Path) -> None:
    """With random weights, which run as fast as trained ones."""
    torch.manual_seed(0)
    model = timm.create_model(name)
    model_zoo.randomize_vectors(model)
    model_zoo.calibrate_batch_norm(model)
    export_batched(model, torch.randn(2, 3, 224, 224), path)


def export_whisper_encoder(path: Path) -> None:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny")
    export_batched(model.encoder, torch.randn(1, 80, 3000), path)


class RandomImages:
    """A calibration data reader, as onnxruntime.quantization wants it."""

    def __init__(self, model: str) -> None:
        self.batches: Iterator[dict[str, model_zoo.Array]] = (
            model_zoo.sample_inputs(model, 1, seed=seed) for seed in range(CALIBRATION_BATCHES)
        )

    def get_next(self) -> dict[str, model_zoo.Array] | None:
        return next(self.batches, None)


def quantize(name: str, source: Path, path: Path) -> None:
    """As ONNX Runtime advises: statically for convolutions, dynamically for transformers."""
    model = onnx.load(source)
    del model.graph.value_info[:]
    if name in model_zoo.VISION_MODELS:
        quantization.quantize_static(
            model,
            path,
            RandomImages(name),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    else:
        quantization.quantize_dynamic(model, path)


def export(name: str, folder: Path) -> Path:
    """The model's file in `folder`, which is written unless it is already there."""
    if name == "minilm":
        return model_zoo.download_minilm(folder)
    if name in model_zoo.MODELS:
        variant = model_zoo.Variant(name, dynamic=True, pretrained=name != "mobilenet_v2")
        return model_zoo.export(variant, folder)

    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        unfinished = Path(scratch) / path.name
        if name.endswith("_int8"):
            original = name.removesuffix("_int8")
            quantize(original, export(original, folder), unfinished)
        elif name in ("gpt2", "gpt2_cached"):
            export_gpt2(unfinished, cached=name == "gpt2_cached")
        elif name == "whisper_tiny_encoder":
            export_whisper_encoder(unfinished)
        else:
            export_timm(name, unfinished)
        unfinished.rename(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", help="any other name is one of timm's architectures")
    parser.add_argument("--output-dir", type=Path, default=Path("out/models"))
    args = parser.parse_args()
    for name in args.models:
        print(export(name, args.output_dir), flush=True)


if __name__ == "__main__":
    main()
