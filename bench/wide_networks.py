"""Builds the architectures of wide_set.py, each with one tensor as its output.

A detector ends at its raw boxes and scores: with random weights, near ties would decide the rest.
"""

from collections.abc import Callable
from typing import Any

import diffusion_networks
import plain_networks
import torch
from torch import nn
from torchvision import models

VOCABULARY = 32000


class Calling(nn.Module):
    """A library's model, and the function that gets one tensor from it."""

    def __init__(self, model: nn.Module, call: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.model = model
        self.call = call

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.call(self.model, *inputs)


def first_output(model: Any, *inputs: torch.Tensor) -> torch.Tensor:
    return model(*inputs)[0]


def from_transformers(
    name: str, call: Callable[..., torch.Tensor] = first_output, /, **settings: Any
) -> nn.Module:
    import transformers

    kind = getattr(transformers, name)
    return Calling(kind(kind.config_class(**settings)), call)


def dense_predictions(detector: Any, images: torch.Tensor) -> torch.Tensor:
    levels = list(detector.backbone(images).values())
    return torch.cat(list(detector.head(levels).values()), dim=-1)


def densenet121() -> nn.Module:
    return models.densenet121()


def swin_t() -> nn.Module:
    return models.swin_t()


def mobilevit_s() -> nn.Module:
    import timm

    return timm.create_model("mobilevit_s")


def ssdlite() -> nn.Module:
    detector = models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    return Calling(detector, dense_predictions)


def fcos() -> nn.Module:
    return Calling(models.detection.fcos_resnet50_fpn(weights_backbone=None), dense_predictions)


def detr() -> nn.Module:
    import transformers

    def predictions(model: Any, images: torch.Tensor) -> torch.Tensor:
        outputs = model(images)
        return torch.cat([outputs.logits, outputs.pred_boxes], dim=-1)

    resnet = transformers.ResNetConfig(out_features=["stage4"])
    settings = {"backbone": None, "use_timm_backbone": False, "use_pretrained_backbone": False}
    return from_transformers(
        "DetrForObjectDetection", predictions, backbone_config=resnet, **settings
    )


def deeplabv3() -> nn.Module:
    model = models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return Calling(model, lambda model, images: model(images)["out"])


def unet() -> nn.Module:
    return plain_networks.UNet()


def segformer_b0() -> nn.Module:
    return from_transformers("SegformerForSemanticSegmentation", num_labels=19)


def crnn() -> nn.Module:
    return plain_networks.LineReader()


def dbnet() -> nn.Module:
    return plain_networks.TextFinder()


def mgp_str() -> nn.Module:
    return from_transformers(
        "MgpstrForSceneTextRecognition",
        lambda model, images: model(images).logits[0],
        hidden_size=384,
        num_attention_heads=6,
    )


def wav2vec2() -> nn.Module:
    return from_transformers("Wav2Vec2ForCTC", num_hidden_layers=4)


def hifigan() -> nn.Module:
    vocoder = from_transformers("SpeechT5HifiGan", lambda model, frames: model(frames))
    # Transformers' weights are so small that only the biases would reach the output.
    for layer in vocoder.modules():
        if isinstance(layer, nn.Conv1d | nn.ConvTranspose1d):
            layer.reset_parameters()
    return vocoder


def conformer() -> nn.Module:
    sizes = {"hidden_size": 512, "num_attention_heads": 8, "intermediate_size": 2048}
    return from_transformers("Wav2Vec2ConformerForCTC", num_hidden_layers=4, vocab_size=32, **sizes)


def r2plus1d_18() -> nn.Module:
    return models.video.r2plus1d_18()


def s3d() -> nn.Module:
    return models.video.s3d()


def timesformer() -> nn.Module:
    return from_transformers("TimesformerModel", image_size=112, num_hidden_layers=4)


def latent_unet() -> nn.Module:
    return diffusion_networks.LatentUNet()


def vae_decoder() -> nn.Module:
    return diffusion_networks.Decoder()


def dit() -> nn.Module:
    return diffusion_networks.DiffusionTransformer()


def lstm_lm() -> nn.Module:
    words = nn.Embedding(VOCABULARY, 650)
    lstm = plain_networks.Recurrent(nn.LSTM(650, 650, num_layers=2, batch_first=True))
    last_step = Calling(nn.Linear(650, VOCABULARY), lambda head, states: head(states[:, -1]))
    return nn.Sequential(words, lstm, last_step)


def gru_tagger() -> nn.Module:
    gru = nn.GRU(300, 256, num_layers=2, batch_first=True, bidirectional=True)
    words = nn.Embedding(VOCABULARY, 300)
    return nn.Sequential(words, plain_networks.Recurrent(gru), nn.Linear(512, 17))


def deep_speech() -> nn.Module:
    def clipped(inputs: int) -> nn.Module:
        return nn.Sequential(nn.Linear(inputs, 1024), nn.Hardtanh(0, 20))

    rnn = nn.RNN(1024, 1024, nonlinearity="relu", batch_first=True, bidirectional=True)
    layers = [clipped(80), clipped(1024), clipped(1024), plain_networks.Recurrent(rnn)]
    return nn.Sequential(*layers, clipped(2048), nn.Linear(1024, 29))


def t5_encoder() -> nn.Module:
    # The exporter cannot decompose T5's call of PyTorch's own attention.
    return from_transformers("T5EncoderModel", attn_implementation="eager")


def deberta_v3() -> nn.Module:
    sizes = {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 1536}
    return from_transformers(
        "DebertaV2Model",
        vocab_size=VOCABULARY,
        num_hidden_layers=6,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        position_biased_input=False,
        **sizes,
    )


def mpnet() -> nn.Module:
    return from_transformers("MPNetModel", num_hidden_layers=6)
