"""The detection plugins at real models' sizes, each with torchvision's or Transformers' own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
from onnx import helper

Arrays = dict[str, Any]


@dataclass
class Case:
    node: onnx.NodeProto
    inputs: Arrays
    peer: Callable[..., Any]  # From the inputs as tensors to the last output.
    constants: Arrays = field(default_factory=dict)

    def model(self) -> bytes:
        infos = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs.items()
        ]
        constants = [onnx.numpy_helper.from_array(x, name) for name, x in self.constants.items()]
        outputs = [onnx.ValueInfoProto(name="y")]
        graph = helper.make_graph([self.node], "case", infos, outputs, constants)
        versions = {self.node.domain: 1, "": 21}
        opsets = [helper.make_opsetid(*each) for each in versions.items()]
        model: bytes = helper.make_model(graph, opset_imports=opsets).SerializeToString()
        return model

    def with_constants(self, **constants: Any) -> "Case":
        self.node.input.extend(constants)
        self.constants = constants
        return self

    def tensors(self, device: str) -> dict[str, Any]:
        return {name: torch.from_numpy(x).to(device) for name, x in self.inputs.items()}


def _normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _boxes(count: int, side: float) -> Any:
    random = np.random.default_rng(count)
    centres, halves = random.uniform(0, side, (count, 2)), random.uniform(8, side / 4, (count, 1))
    return np.hstack([centres - halves, centres + halves]).clip(0, side).astype(np.float32)


def _case(
    op: str, inputs: Arrays, peer: Callable[..., Any], outputs: str = "y", /, **fields: Any
) -> Case:
    domain, op_type = op.split("::")
    node = helper.make_node(op_type, list(inputs), outputs.split(), domain=domain, **fields)
    return Case(node, inputs, peer)


def efficient_nms() -> Case:
    """YOLOv8 at 640 pixels: 8,400 boxes in 80 classes, about a thousand above the threshold."""

    def peer(boxes: Any, scores: Any) -> Any:
        anchors, labels = torch.nonzero(scores[0] >= 0.25, as_tuple=True)
        found = boxes[0, anchors]
        kept = torchvision.ops.batched_nms(found, scores[0, anchors, labels], labels, 0.45)
        return found[None, kept[:100]]

    inputs = {"boxes": _boxes(8400, 640)[None], "scores": _normal(1, 8400, 80) / 12}
    fields = {"score_threshold": 0.25, "iou_threshold": 0.45, "max_output_boxes": 100}
    return _case("TRT::EfficientNMS_TRT", inputs, peer, "count y best labels", **fields)


def standard_nms() -> Case:
    """Faster R-CNN's proposals: 4,700 boxes, of which most stay."""

    def peer(boxes: Any, scores: Any) -> Any:
        kept = torchvision.ops.nms(boxes[0], scores[0, 0], 0.7)
        return torch.nn.functional.pad(kept[:, None], (2, 0))

    inputs = {"boxes": _boxes(4700, 800)[None], "scores": _normal(1, 1, 4700)}
    limits = {"most": np.array([2**63 - 1]), "overlap": np.array([0.7], np.float32)}
    return _case("::NonMaxSuppression", inputs, peer).with_constants(**limits)


def top_k() -> Case:
    """The 300 best of YOLOv8's scores, as a detector without suppression takes them."""
    case = _case("::TopK", {"x": _normal(1, 8400 * 80)}, lambda x: x.topk(300).values, "y indices")
    return case.with_constants(k=np.array([300]))


def non_zero() -> Case:
    return _case("::NonZero", {"x": _normal(8400, 80) > 3}, lambda x: x.nonzero().T)


def deformable_attention() -> Case:
    """Deformable DETR's encoder at 512 pixels."""
    from transformers.models.deformable_detr import modeling_deformable_detr as detr

    shapes = np.array([[64, 64], [32, 32], [16, 16], [8, 8]])
    ends = shapes.prod(1).cumsum()
    pixels = int(ends[-1])
    centres = np.linspace(0, 1, pixels, dtype=np.float32).reshape(-1, 1, 1, 1, 1)
    inputs = {
        "values": _normal(1, pixels, 8, 32),
        "shapes": shapes,
        "starts": ends - shapes.prod(1),
        "locations": _normal(1, pixels, 8, 4, 4, 2) / 30 + centres,
        "weights": _normal(1, pixels, 8, 4, 4),
    }
    layer = detr.MultiScaleDeformableAttention()

    def peer(values: Any, sizes: Any, starts: Any, locations: Any, weights: Any) -> Any:
        return layer(values, sizes, shapes.tolist(), starts, locations, weights, 64)

    return _case("mmdeploy::MMCVMultiScaleDeformableAttention", inputs, peer, im2col_step=64)


def deformable_convolution() -> Case:
    """A layer of the third stage of a ResNet with DCNv2."""
    inputs = {
        "x": _normal(1, 256, 38, 50),
        "offsets": _normal(1, 18, 38, 50),
        "mask": _normal(1, 9, 38, 50),
        "weights": _normal(256, 256, 3, 3),
    }

    def peer(x: Any, offsets: Any, mask: Any, weights: Any) -> Any:
        return torchvision.ops.deform_conv2d(x, offsets, weights, padding=(1, 1), mask=mask)

    return _case("mmdeploy::MMCVModulatedDeformConv2d", inputs, peer, padding=[1, 1])


def grid_sampler() -> Case:
    inputs = {"x": _normal(1, 128, 64, 64), "grid": _normal(1, 64, 64, 2) / 2}

    def peer(x: Any, grid: Any) -> Any:
        return torch.nn.functional.grid_sample(x, grid, padding_mode="border", align_corners=True)

    return _case("mmdeploy::grid_sampler", inputs, peer, padding_mode=1, align_corners=1)


def _regions(count: int) -> Any:
    return np.pad(_boxes(count, 800), [(0, 0), (1, 0)])


def roi_align() -> Case:
    def peer(x: Any, boxes: Any) -> Any:
        return torchvision.ops.roi_align(x, boxes, 7, 1 / 16, 2, aligned=True)

    inputs = {"x": _normal(1, 256, 50, 50), "boxes": _regions(300)}
    fields = {"output_height": 7, "output_width": 7, "spatial_scale": 1 / 16, "sampling_ratio": 2}
    return _case("mmcv::MMCVRoiAlign", inputs, peer, mode="avg", aligned=1, **fields)


def multi_level_roi_align() -> Case:
    """Faster R-CNN's box head. torchvision puts a side of 224 on the third level, as MMCV does."""
    layer = torchvision.ops.MultiScaleRoIAlign(list("0123"), 7, 2)

    def peer(boxes: Any, *maps: Any) -> Any:
        return layer(dict(zip("0123", maps, strict=True)), [boxes[:, 1:]], [(800, 800)])

    maps = {f"map{level}": _normal(1, 256, 200 >> level, 200 >> level) for level in range(4)}
    fields = {"output_height": 7, "output_width": 7, "featmap_strides": [4.0, 8.0, 16.0, 32.0]}
    inputs = {"boxes": _regions(300)} | maps
    return _case("mmdeploy::MMCVMultiLevelRoiAlign", inputs, peer, sampling_ratio=2, **fields)


CASES = [
    efficient_nms,
    standard_nms,
    top_k,
    non_zero,
    deformable_attention,
    deformable_convolution,
    grid_sampler,
    roi_align,
    multi_level_roi_align,
]
