"""Gives the benchmarks a model by its name, as a file. A name with _int8 is quantised.

    python bench/speed_models.py gpt2 gpt2_cached efficientnet_b0 resnet50_int8

Each file's path is printed. Sizes are open, except in the models of wide_set.py.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import model_zoo
import onnx
import sequence_models
import wide_set
from onnxruntime import quantization

CALIBRATION_BATCHES = 4

# Of model_zoo.py's. The others get random weights, which run as fast as trained ones.
PRETRAINED = ("resnet18", "resnet50", "vit_b16", "bert_base")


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


def export(name: str, folder: Path, pretrained: bool, batch: int = 1) -> Path:
    """The model's file in `folder`, which is written unless it is already there."""
    if name == "minilm" and pretrained:
        return model_zoo.download_minilm(folder)
    if name in sequence_models.MODELS:
        return sequence_models.export(name, folder, pretrained)
    if name in wide_set.ARCHITECTURES:
        return model_zoo.export(model_zoo.wide_variant(name, batch), folder)
    if name in (*model_zoo.MODELS, "minilm"):
        pretrained = pretrained and name in PRETRAINED
        return model_zoo.export(
            model_zoo.Variant(name, dynamic=True, pretrained=pretrained), folder
        )

    original = name.removesuffix("_int8")
    source = export(original, folder, pretrained, batch)
    path = source.with_stem(f"{source.stem}-int8")
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            quantize(original, source, Path(scratch) / path.name)
            (Path(scratch) / path.name).rename(path)
    return path


def main() -> None:
    plain = [*model_zoo.MODELS, *sequence_models.MODELS, "minilm"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", choices=[*plain, *(f"{name}_int8" for name in plain)])
    parser.add_argument("--output-dir", type=Path, default=Path("out/models"))
    parser.add_argument("--random-weights", action="store_true", help="needs no model hub")
    parser.add_argument("--batch", type=int, default=1, help="where the sizes are fixed")
    args = parser.parse_args()
    for name in args.models:
        print(export(name, args.output_dir, not args.random_weights, args.batch), flush=True)


if __name__ == "__main__":
    main()
