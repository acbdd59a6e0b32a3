"""The wide set: architectures beyond the standard table, all with random weights.

The benchmarks take `wide` for those that may be profiled, and `set_aside` for the last of each
family. Those show whether a gain holds on a model that nobody has looked at, so never tune on them.
"""

from collections.abc import Iterable
from dataclasses import dataclass

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Architecture:
    """wide_networks.py builds it, in a function of the same name."""

    inputs: Shapes  # without the batch
    exporter: str
    attention: str = "sdpa"  # in the export. PyTorch as a peer always has the fused one.


def takes(*shape: int, exporter: str = "torchscript", attention: str = "sdpa") -> Architecture:
    return Architecture({"input": shape}, exporter, attention)


TEXT = Architecture({"input_ids": (128,), "attention_mask": (128,)}, "dynamo")
TOKENS = Architecture({"input_ids": (128,)}, "torchscript")
LATENTS: Shapes = {"input": (4, 32, 32), "time": ()}

FAMILIES = {
    "classification": {
        "densenet121": takes(3, 224, 224),
        "swin_t": takes(3, 224, 224, exporter="dynamo"),
        "mobilevit_s": takes(3, 256, 256, exporter="dynamo"),
    },
    "detection": {
        "ssdlite": takes(3, 320, 320),
        "fcos": takes(3, 320, 320),
        "detr": takes(3, 384, 384, exporter="dynamo"),
    },
    "segmentation": {
        "deeplabv3": takes(3, 320, 320),
        "unet": takes(3, 256, 256),
        "segformer_b0": takes(3, 512, 512, exporter="dynamo"),
    },
    "OCR": {
        "crnn": takes(1, 32, 256),
        "dbnet": takes(3, 480, 480),
        "mgp_str": takes(3, 32, 128, exporter="dynamo"),
    },
    "speech": {
        "wav2vec2": takes(32000, exporter="dynamo"),
        "hifigan": takes(64, 80),
        # PyTorch 2.11's exporter fails on its fused attention.
        "conformer": takes(32000, exporter="dynamo", attention="eager"),
    },
    "video": {
        "r2plus1d_18": takes(3, 8, 112, 112),
        "s3d": takes(3, 16, 224, 224),
        "timesformer": takes(8, 3, 112, 112, exporter="dynamo"),
    },
    "diffusion": {
        "latent_unet": Architecture(LATENTS | {"prompt": (77, 512)}, "dynamo"),
        "vae_decoder": takes(4, 16, 16),
        "dit": Architecture(LATENTS, "dynamo"),
    },
    "recurrent": {
        "lstm_lm": TOKENS,
        "gru_tagger": TOKENS,
        "deep_speech": takes(200, 80),
    },
    "text": {"t5_encoder": TEXT, "deberta_v3": TEXT, "mpnet": TEXT},
}

ARCHITECTURES = {name: each for family in FAMILIES.values() for name, each in family.items()}
SET_ASIDE = [list(family)[-1] for family in FAMILIES.values()]
GROUPS = {"wide": [name for name in ARCHITECTURES if name not in SET_ASIDE], "set_aside": SET_ASIDE}


def expand(names: Iterable[str]) -> list[str]:
    """Replaces a group's name by those of its models."""
    return [model for name in names for model in GROUPS.get(name, [name])]
