"""The benchmark models: builds them in PyTorch and exports them to ONNX.

    python bench/model_zoo.py resnet50 bert_base --exporter dynamo --dynamic --output-dir out/models

Every export is run in ONNX Runtime and compared with PyTorch before it is handed out. For the
models of wide_set.py, only --batch applies.
"""

import argparse
import importlib
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime
import torch
import wide_set
from torch import nn

# timm's names. The last three show that gains hold outside the standard table.
TIMM_MODELS = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "mobilenet_v2": "mobilenetv2_100",
    "efficientnet_b0": "efficientnet_b0",
    "convnext_tiny": "convnext_tiny",
    "deit_small": "deit_small_patch16_224",
}
VISION_MODELS = (*TIMM_MODELS, "vit_b16")
TEXT_MODELS = ("bert_base", "minilm")
MODELS = (*VISION_MODELS, "bert_base", *wide_set.ARCHITECTURES)
EXPORTERS = ("dynamo", "torchscript")

EXPORT_TOLERANCE = 1e-4
BERT_VOCABULARY = 30522
BATCH_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d, nn.BatchNorm1d)

Array = npt.NDArray[Any]


@dataclass(frozen=True)
class Variant:
    """One way to build and export a model."""

    model: str
    exporter: str = "dynamo"
    pretrained: bool = True
    dynamic: bool = False
    batch: int = 1
    seq: int = 128
    attention: str = "sdpa"
    layers: int = 12
    opset: int = 18

    @property
    def is_transformer(self) -> bool:
        return self.model in (*TEXT_MODELS, "vit_b16")

    @property
    def file_name(self) -> str:
        parts = [self.model, self.exporter]
        if self.dynamic:
            parts.append("dynamic")
        else:
            parts.append(f"b{self.batch}" + (f"s{self.seq}" if self.model == "bert_base" else ""))
        if self.is_transformer and self.attention != Variant.attention:
            parts.append(self.attention)
        if self.is_transformer and self.layers != Variant.layers:
            parts.append(f"{self.layers}layers")
        if self.opset != Variant.opset:
            parts.append(f"opset{self.opset}")
        if not self.pretrained:
            parts.append("random")
        return "-".join(parts) + ".onnx"


def wide_variant(model: str, batch: int) -> Variant:
    """A model of the wide set has fixed sizes, random weights and an exporter of its own."""
    entry = wide_set.ARCHITECTURES[model]
    return Variant(model, entry.exporter, pretrained=False, batch=batch, attention=entry.attention)


class TextEncoder(nn.Module):
    """Gives a Transformers encoder positional inputs and one tensor as its output."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor
    ) -> torch.Tensor:
        return self.model(
            input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids
        ).last_hidden_state


class ImageClassifier(nn.Module):
    """Gives a Transformers classifier one tensor as its output."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.model(pixel_values=images).logits


def randomize_vectors(model: nn.Module) -> None:
    """Fresh biases and norm weights are zero or one: exporters drop them, and faults hide."""
    for layer in model.modules():
        if isinstance(layer, BATCH_NORMS):
            nn.init.uniform_(layer.weight, 0.2, 0.6)
            nn.init.normal_(layer.bias, mean=0.1, std=0.1)
        elif isinstance(layer, nn.LayerNorm | nn.GroupNorm) and layer.weight is not None:
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.normal_(layer.bias, std=0.05)
        elif isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
            nn.init.normal_(layer.bias, std=0.02)


def calibrate_batch_norm(model: nn.Module, name: str) -> None:
    """Takes BatchNorm's statistics from a real pass, so that activations keep a trained scale."""
    norms = [layer for layer in model.eval().modules() if isinstance(layer, BATCH_NORMS)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        run_torch(model, sample_inputs(name, 4, seed=2))


def build_with_timm(variant: Variant) -> nn.Module:
    import timm

    return timm.create_model(TIMM_MODELS[variant.model], pretrained=variant.pretrained)


def build_transformer(variant: Variant) -> nn.Module:
    import transformers

    settings = {"attn_implementation": variant.attention, "num_hidden_layers": variant.layers}
    if variant.model == "minilm":
        sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
        config = transformers.BertConfig(**(settings | sizes))
        return TextEncoder(transformers.BertModel(config, add_pooling_layer=False))
    if variant.model == "bert_base":
        bert = transformers.BertModel
        return TextEncoder(
            bert.from_pretrained(
                "google-bert/bert-base-uncased", add_pooling_layer=False, **settings
            )
            if variant.pretrained
            else bert(transformers.BertConfig(**settings), add_pooling_layer=False)
        )

    vit = transformers.ViTForImageClassification
    return ImageClassifier(
        vit.from_pretrained("google/vit-base-patch16-224", **settings)
        if variant.pretrained
        else vit(transformers.ViTConfig(num_labels=1000, **settings))
    )


def build(variant: Variant) -> nn.Module:
    """The model, ready for inference. Random weights are the same on every call."""
    torch.manual_seed(0)
    is_wide = variant.model in wide_set.ARCHITECTURES
    if is_wide:
        model = getattr(importlib.import_module("wide_networks"), variant.model)()
        if variant.attention != Variant.attention:
            model.model.set_attn_implementation(variant.attention)
    else:
        model = build_transformer(variant) if variant.is_transformer else build_with_timm(variant)
    if is_wide or not variant.pretrained:
        randomize_vectors(model)
        calibrate_batch_norm(model, variant.model)
    return model.eval()


def sample_inputs(model: str, batch: int, seq: int = 128, seed: int = 0) -> dict[str, Array]:
    """Random inputs, in the order of the model's arguments. Texts after the first are padded."""
    rng = np.random.default_rng(seed)
    if model in VISION_MODELS:
        return {"input": rng.standard_normal((batch, 3, 224, 224), dtype=np.float32)}

    lengths = rng.integers((seq + 1) // 2, seq + 1, batch)
    lengths[0] = seq
    mask = (np.arange(seq) < lengths[:, None]).astype(np.int64)
    text = {
        "input_ids": rng.integers(1000, BERT_VOCABULARY, (batch, seq)) * mask,
        "attention_mask": mask,
        "token_type_ids": np.zeros((batch, seq), np.int64),
    }
    if model not in wide_set.ARCHITECTURES:
        return text
    return {
        name: text[name] if name in text else rng.standard_normal((batch, *shape), np.float32)
        for name, shape in wide_set.ARCHITECTURES[model].inputs.items()
    }


def run_torch(model: nn.Module, inputs: Mapping[str, Array]) -> Array:
    with torch.no_grad():
        return np.asarray(model(*map(torch.from_numpy, inputs.values())))


def relative_error(actual: Array, expected: Array) -> float:
    """The L2 norm of the difference, relative to that of the expected values."""
    difference = actual.astype(np.float64) - expected
    return float(np.linalg.norm(difference) / np.linalg.norm(expected))


def write_onnx(model: nn.Module, variant: Variant, path: Path) -> None:
    # Tracing at a size of one would fix that dimension.
    inputs = sample_inputs(variant.model, 2 if variant.dynamic else variant.batch, variant.seq)
    output = "last_hidden_state" if variant.model in TEXT_MODELS else "logits"
    axes = {0: "batch", 1: "seq"} if variant.model in TEXT_MODELS else {0: "batch"}

    options: dict[str, Any] = {}
    if variant.dynamic and variant.exporter == "dynamo":
        options["dynamic_shapes"] = [axes] * len(inputs)
    elif variant.dynamic:
        options["dynamic_axes"] = dict.fromkeys([*inputs, output], axes)

    # Tracing runs the model, which takes minutes on a CPU for a large batch.
    traces_on_gpu = variant.exporter == "torchscript" and torch.cuda.is_available()
    device = "cuda" if traces_on_gpu else "cpu"

    torch.onnx.export(
        model.to(device).requires_grad_(False),
        tuple(torch.from_numpy(array).to(device) for array in inputs.values()),
        path,
        input_names=list(inputs),
        output_names=[output],
        opset_version=variant.opset,
        dynamo=variant.exporter == "dynamo",
        external_data=False,
        verbose=False,
        **options,
    )
    model.cpu()


def require_same_answer(path: Path, inputs: Mapping[str, Array], pytorch_answer: Array) -> None:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    error = relative_error(session.run(None, inputs)[0], pytorch_answer)
    if not error <= EXPORT_TOLERANCE:
        raise RuntimeError(f"{path.name} differs from PyTorch by {error:.1e} (relative L2)")


def check_export(model: nn.Module, variant: Variant, path: Path) -> None:
    """Compares with PyTorch on inputs, and where it can on shapes, that the exporter never saw."""
    batch, seq = (3, 37) if variant.dynamic else (variant.batch, variant.seq)
    inputs = sample_inputs(variant.model, batch, seq, seed=1)
    require_same_answer(path, inputs, run_torch(model, inputs))


def write_once(path: Path, write: Callable[[Path], None]) -> Path:
    """Unless the file is already there. It appears only if `write` succeeds."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write(Path(scratch) / path.name)
            (Path(scratch) / path.name).rename(path)
    return path


def export(variant: Variant, folder: Path, checks: bool = True) -> Path:
    def write(path: Path) -> None:
        model = build(variant)
        write_onnx(model, variant, path)
        if checks:
            check_export(model, variant, path)

    return write_once(folder / variant.file_name, write)


def download_minilm(folder: Path) -> Path:
    """Xenova/all-MiniLM-L6-v2, which is published as ONNX. It takes BERT's inputs."""
    import huggingface_hub

    path = folder / "minilm.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        source = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        shutil.copyfile(source, path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", choices=[*MODELS, *wide_set.GROUPS, "minilm"])
    parser.add_argument("--output-dir", type=Path, default=Path("out/models"))
    parser.add_argument("--exporter", choices=EXPORTERS, default=Variant.exporter)
    parser.add_argument("--random-weights", action="store_true", help="needs no model hub")
    parser.add_argument("--dynamic", action="store_true", help="leave batch and length open")
    parser.add_argument("--batch", type=int, default=Variant.batch)
    parser.add_argument("--seq", type=int, default=Variant.seq)
    parser.add_argument("--attention", choices=["sdpa", "eager"], default=Variant.attention)
    parser.add_argument("--layers", type=int, default=Variant.layers, help="of a transformer")
    parser.add_argument("--opset", type=int, default=Variant.opset)
    parser.add_argument("--unchecked", action="store_true", help="the caller checks the answers")
    args = parser.parse_args()

    for model in wide_set.expand(args.models):
        if model == "minilm":
            print(download_minilm(args.output_dir))
            continue
        if model in wide_set.ARCHITECTURES:
            print(export(wide_variant(model, args.batch), args.output_dir, not args.unchecked))
            continue
        variant = Variant(
            model,
            exporter=args.exporter,
            pretrained=not args.random_weights,
            dynamic=args.dynamic,
            batch=args.batch,
            seq=args.seq,
            attention=args.attention,
            layers=args.layers,
            opset=args.opset,
        )
        print(export(variant, args.output_dir, not args.unchecked))


onnxruntime.disable_telemetry_events()

if __name__ == "__main__":
    main()
