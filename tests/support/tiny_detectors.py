"""Detectors that find the red part of a picture, and give its box in each of the usual forms."""

import numpy as np
import onnx
from PIL import Image, ImageDraw

from support.models import ints, make_model, node

HEIGHT, WIDTH = 64, 96
LABELS = ["cat", "dog", "red thing"]


def picture(path, size, box):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).rectangle((box[0], box[1], box[2] - 1, box[3] - 1), "red")
    image.save(path)
    return path


def _corners():
    """Nodes that give `corners` [N, 1, 4]: left, top, right and bottom in the input's pixels."""
    nodes = [
        node("Gather", "images red", "reds", axis=1),
        node("Gather", "images green", "greens", axis=1),
        node("Sub", "reds greens", "redness"),
        node("Greater", "redness half", "is_red"),
    ]
    for edge, (reduction, place, elsewhere) in enumerate(
        [
            ("ReduceMin", "xs", "far"),
            ("ReduceMin", "ys", "far"),
            ("ReduceMax", "x_ends", "near"),
            ("ReduceMax", "y_ends", "near"),
        ]
    ):
        nodes += [
            node("Where", f"is_red {place} {elsewhere}", f"places{edge}"),
            node(reduction, f"places{edge} plane", f"edge{edge}"),
        ]
    xs, ys = np.arange(WIDTH, dtype=np.float32), np.arange(HEIGHT, dtype=np.float32)[:, None]
    constants = {"red": ints(0), "green": ints(1), "plane": ints([1, 2])}
    constants |= {"half": np.float32(0.5), "far": np.float32(1000), "near": np.float32(0)}
    constants |= {"xs": xs, "ys": ys, "x_ends": xs + 1, "y_ends": ys + 1}
    return [*nodes, node("Concat", "edge0 edge1 edge2 edge3", "corners", axis=2)], constants


CORNERS = np.eye(4)
CENTRED = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
FRACTIONS = np.diag(1 / np.array([WIDTH, HEIGHT, WIDTH, HEIGHT]))
NOTHING = np.zeros((4, 0))


def _forms():
    """For each output: what makes its first columns from the corners, and its other columns.

    The first row scores 0.9 for class 2. Where boxes repeat the next has 0.8. The rest have little.
    """
    anchors = 3 * sum(HEIGHT * WIDTH // stride**2 for stride in (8, 16, 32))
    weak = [[0.1, 0.05, 0]]
    return {
        "yolo": {"output0": (CENTRED, [[0, 0.1, 0.9], [0, 0, 0.8]] + weak * 124)},
        "yolov5": {
            "output0": (
                CENTRED,
                [[0.95, 0, 0, 0.9 / 0.95], [1, 0, 0, 0.8]] + [[0.1, 1, 0, 0]] * (anchors - 2),
            )
        },
        "rows": {"output0": (CORNERS, [[0.9, 2], [0.1, 1]] + [[0, 0]] * 298)},
        "detr": {
            "logits": (NOTHING, np.log([[0.02, 0.03, 0.9, 0.05], [0.1, 0.05, 0.05, 0.8]])),
            "pred_boxes": (CENTRED @ FRACTIONS, [[], []]),
        },
        "rtdetr": {
            "logits": (NOTHING, [[-5, -5, np.log(9)], [-3, -2, -4]]),
            "pred_boxes": (CENTRED @ FRACTIONS, [[], []]),
        },
        "boxes": {
            "boxes": (CORNERS, [[], []]),
            "labels": (NOTHING, [[2], [1]]),
            "scores": (NOTHING, [[0.9], [0.1]]),
        },
        "tensorflow": {
            "detection_boxes": (FRACTIONS[:, [1, 0, 3, 2]], [[], []]),
            "detection_classes": (NOTHING, [[2], [1]]),
            "detection_multiclass_scores": (NOTHING, [[0, 0, 0.9], [0, 0.1, 0]]),
            "detection_scores": (NOTHING, [[0.9], [0.1]]),
        },
    }


KINDS = list(_forms())


def detector(kind, batch="batch"):
    nodes, constants = _corners()
    inputs = {"images": [batch, 3, HEIGHT, WIDTH]}
    if kind == "detr":
        inputs["pixel_mask"] = (np.int64, [batch, 8, 8])

    for name, (matrix, others) in _forms()[kind].items():
        others = np.float32(others)
        constants[f"{name}_matrix"] = np.pad(matrix, [(0, 0), (0, others.shape[1])]).astype("f")
        constants[f"{name}_others"] = np.pad(others, [(0, 0), (matrix.shape[1], 0)])
        nodes += [
            node("MatMul", f"corners {name}_matrix", f"{name}_box"),
            node("Add", f"{name}_box {name}_others", f"{name}_table"),
            node(
                "Transpose", f"{name}_table", name, perm=[0, 2, 1] if kind == "yolo" else [0, 1, 2]
            ),
        ]
    return make_model(nodes, inputs, list(_forms()[kind]), constants=constants)


def write_config(folder, kind="yolo", **options):
    onnx.save(detector(kind, **options), folder / "detector.onnx")
    (folder / "labels.txt").write_text("\n".join(LABELS))
    (folder / "detector.yaml").write_text(
        "model: detector.onnx\ntask: detect\nlabels: labels.txt\n"
    )
    return folder / "detector.yaml"
