"""Whole detectors with their post-processing, as real architectures with random weights.

Each takes one picture, and gives a row for each detection: its corners, its score and its class.
"""

import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import torch
import torchvision
from torch import Tensor, nn


def _rows(boxes: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
    return torch.cat([boxes, scores[:, None], labels[:, None].float()], 1)


def _layer(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


class _Stage(nn.Module):
    """YOLOv8's C2f."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, adds: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.adds = adds
        self.first, self.last = _layer(inputs, outputs), _layer((2 + depth) * half, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(_layer(half, half, 3), _layer(half, half, 3)) for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]) + parts[-1] if self.adds else block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Yolo(nn.Module):
    """YOLOv8n, with torchvision's suppression."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _layer(3, 16, 3, 2)
        self.backbone = nn.ModuleList(
            nn.Sequential(_layer(width // 2, width, 3, 2), _Stage(width, width, depth, adds=True))
            for width, depth in [(32, 1), (64, 2), (128, 2), (256, 1)]
        )
        self.before_pools, self.after_pools = _layer(256, 128), _layer(512, 256)
        self.upward = nn.ModuleList([_Stage(384, 128), _Stage(192, 64)])
        self.halvings = nn.ModuleList([_layer(64, 64, 3, 2), _layer(128, 128, 3, 2)])
        self.downward = nn.ModuleList([_Stage(192, 128), _Stage(384, 256)])
        self.sides, self.classes = (
            nn.ModuleList(
                nn.Sequential(_layer(width, n, 3), _layer(n, n, 3), nn.Conv2d(n, n, 1))
                for width in (64, 128, 256)
            )
            for n in (64, 80)
        )

    def pyramid(self, image: Tensor) -> list[Tensor]:
        maps = [self.stem(image)]
        for stage in self.backbone:
            maps.append(stage(maps[-1]))

        pools = [self.before_pools(maps[-1])]
        for _ in range(3):
            pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        tops = [self.after_pools(torch.cat(pools, 1))]
        for stage, lateral in zip(self.upward, (maps[3], maps[2]), strict=True):
            doubled = nn.functional.interpolate(tops[-1], scale_factor=2)
            tops.append(stage(torch.cat([doubled, lateral], 1)))

        levels = [tops.pop()]
        for halve, stage in zip(self.halvings, self.downward, strict=True):
            levels.append(stage(torch.cat([halve(levels[-1]), tops.pop()], 1)))
        return levels

    def forward(self, image: Tensor) -> Tensor:
        count = partial(torch.arange, device=image.device, dtype=torch.float32)
        all_boxes, all_scores = [], []
        for level, x in enumerate(self.pyramid(image)):
            y_and_x = torch.meshgrid(count(x.shape[2]), count(x.shape[3]), indexing="ij")
            centres = torch.stack(y_and_x[::-1]).flatten(1) + 0.5
            reach = (self.sides[level](x).view(4, 16, -1).softmax(1) * count(16)[:, None]).sum(1)
            all_boxes.append(torch.cat([centres - reach[:2], centres + reach[2:]]) * (8 << level))
            all_scores.append(self.classes[level](x).view(80, -1).sigmoid())

        scores, labels = torch.cat(all_scores, 1).max(0)
        passes = scores > 0.75
        boxes, scores, labels = torch.cat(all_boxes, 1).T[passes], scores[passes], labels[passes]
        kept = torchvision.ops.batched_nms(boxes, scores, labels, 0.45)[:300]
        return _rows(boxes[kept], scores[kept], labels[kept])


class Detr(nn.Module):
    """One of Transformers', with the 100 best pairs of a query and a class."""

    def __init__(self, family: str, **settings: Any) -> None:
        import transformers

        super().__init__()
        config = getattr(transformers, f"{family}Config")(num_labels=80, **settings)
        self.model = getattr(transformers, f"{family}ForObjectDetection")(config)

        # Some layers start as zeros, which would give every query the same answer.
        for layer in self.model.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_normal_(layer.weight)
            elif isinstance(layer, nn.Embedding):
                nn.init.normal_(layer.weight)

    def forward(self, image: Tensor) -> Tensor:
        output = self.model(image)
        classes = output.logits.shape[-1]
        scores, pairs = output.logits[0].sigmoid().flatten().topk(100)
        boxes = torchvision.ops.box_convert(output.pred_boxes[0], "cxcywh", "xyxy")
        return _rows(boxes[pairs // classes] * image.shape[-1], scores, pairs % classes)


def _on_resnet(family: str, stages: list[int]) -> Detr:
    import transformers

    resnet18 = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
    backbone = transformers.ResNetConfig(out_indices=stages, **resnet18)
    no_download = {"backbone": None, "use_timm_backbone": False, "use_pretrained_backbone": False}
    return Detr(family, backbone_config=backbone, encoder_layers=2, decoder_layers=2, **no_download)


class Torchvision(nn.Module):
    def __init__(self, name: str, **settings: Any) -> None:
        super().__init__()
        self.model = torchvision.models.get_model(name, weights_backbone=None, **settings)

    def forward(self, image: Tensor) -> Tensor:
        (found,) = self.model([image[0]])
        return _rows(found["boxes"], found["scores"], found["labels"])


DETECTORS: dict[str, Callable[[], nn.Module]] = {
    "yolov8n": Yolo,
    "detr": partial(_on_resnet, "Detr", [4]),
    "deformable_detr": partial(_on_resnet, "DeformableDetr", [2, 3, 4]),
    "rt_detr": partial(Detr, "RTDetr", decoder_layers=3),
    "faster_rcnn": partial(
        Torchvision, "fasterrcnn_mobilenet_v3_large_fpn", min_size=640, box_score_thresh=0.01
    ),
}


def _linspace(start: float, end: Any, steps: Any, **options: Any) -> Tensor:
    """The exporter writes PyTorch's own in float64, whatever type was asked for."""
    return torch.arange(steps, **options) * ((end - start) / (steps - 1)) + start


def make_detector(name: str, device: str, side: int = 640) -> tuple[nn.Module, Tensor, bytes]:
    """The module, a picture, and the ONNX file."""
    torch.manual_seed(0)
    module = DETECTORS[name]().eval().to(device)
    image = nn.functional.interpolate(torch.rand(1, 3, side // 8, side // 8), side).to(device)

    # Without true statistics the signal would fade, and all scores would be equal.
    norms = [each for each in module.modules() if isinstance(each, nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1
    with torch.no_grad():
        module(image)
    module.eval().requires_grad_(False)

    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), mock.patch("torch.linspace", _linspace):
        torch.onnx.export(
            module, image, file, input_names=["image"], opset_version=17, dynamo=False
        )
    return module, image, file.getvalue()


def share_found(actual: Any, expected: Any) -> float:
    """Of the expected rows. Scores that nearly tie may change places, so the order is free."""
    tolerances = [0.05] * 4 + [1e-3, 0]
    is_near = (np.abs(expected[:, None] - actual[None]) <= tolerances).all(-1)
    return float(is_near.any(1).sum() / max(len(actual), len(expected)))
