"""The three makers' NMS, against a plain one that suppresses each class by itself."""

import numpy as np
import pytest
from support import check, make_model, node, randn, refusal


def scene(batch, anchors, classes, boxes_each=1, side=20.0):
    corners = np.abs(randn(batch, anchors, boxes_each, 2)) * side
    boxes = np.concatenate([corners, corners + (1 + np.abs(randn(*corners.shape))) * side], -1)
    return boxes.astype(np.float32), 1 / (1 + np.exp(-randn(batch, anchors, classes)))


def overlap(a, b, margins):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    shared = np.prod(sides + margins[1]) if (sides >= 0).all() else 0
    return shared / (sum(np.prod(x[2:] - x[:2] + margins[0]) for x in (a, b)) - shared)


def plain_nms(
    boxes, scores, least, iou, keep, top=None, background=-1, mixed=False, margins=(0, 0)
):
    """Gives each image's count, and its boxes, scores, labels and anchors, filled up with -1."""
    counts, rows = [], np.zeros((len(boxes), keep, 7), np.float32)
    rows[..., 5:] = -1
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))

    for image in range(len(boxes)):
        groups = {}
        for (anchor, label), score in np.ndenumerate(scores[image]):
            if score > least and label != background:
                row = (*boxes[image, anchor, label], score, label, anchor)
                groups.setdefault(0 if mixed else label, []).append(np.float32(row))

        found = []
        for group in groups.values():
            kept = []
            for row in sorted(group, key=lambda row: -row[4])[:top]:
                if all(overlap(row[:4], other[:4], margins) <= iou for other in kept):
                    kept.append(row)
            found += kept
        found = sorted(found, key=lambda row: -row[4])[:keep]
        counts.append(len(found))
        rows[image, : len(found)] = np.reshape(found, (-1, 7))
    return (
        np.int32(counts),
        rows[..., :4],
        rows[..., 4],
        *np.int32(rows[..., 5:]).transpose(2, 0, 1),
    )


def efficient(inputs, domain="TRT", **fields):
    nms = node("EfficientNMS_TRT", list(inputs), "count boxes best labels", domain=domain, **fields)
    return make_model(nms, {name: ["batch", *x.shape[1:]] for name, x in inputs.items()})


def efficient_answers(*arguments, **options):
    count, boxes, best, labels, _ = plain_nms(*arguments, **options)
    return {"count": count[:, None], "boxes": boxes, "best": best, "labels": labels.clip(0)}


@pytest.mark.parametrize("domain", ["", "TRT", "trt.plugins"])
@pytest.mark.parametrize(("keep", "boxes_each", "mixed"), [(9, 1, 0), (300, 5, 0), (40, 1, 1)])
def test_efficient_nms(target, domain, keep, boxes_each, mixed):
    if target["precision"] != "fp32":
        pytest.skip("rounded scores would choose other boxes")
    boxes, scores = scene(3, 37, 5, boxes_each)
    inputs = {"b": boxes if boxes_each > 1 else boxes[:, :, 0], "s": scores}
    fields = {"score_threshold": 0.4, "iou_threshold": 0.45, "max_output_boxes": keep}
    model = efficient(
        inputs, domain, background_class=2, class_agnostic=mixed, plugin_version="1", **fields
    )
    answers = efficient_answers(boxes, scores, 0.4, 0.45, keep, background=2, mixed=mixed)
    check(model, inputs, expected=answers, **target)


@pytest.mark.parametrize("anchor_batch", [0, 1, 2])
def test_efficient_nms_decodes_centres_anchors_and_logits(anchor_batch):
    logits = randn(2, 31, 3)
    inputs = {"b": randn(2, 31, 4) / 3 + np.float32([0, 0, 1.5, 1.5]), "s": logits}
    centres, sizes = np.split(inputs["b"], 2, -1)
    if anchor_batch:
        inputs["a"] = np.abs(randn(anchor_batch, 31, 4)) + 1
        centres = centres * inputs["a"][..., 2:] + inputs["a"][..., :2]
        sizes = np.exp(sizes) * inputs["a"][..., 2:]

    boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)[:, :, None]
    nms = node(
        "EfficientNMS_TRT",
        list(inputs),
        "count boxes best labels",
        box_coding=1,
        score_activation=1,
        score_threshold=0.3,
    )
    answers = efficient_answers(boxes, 1 / (1 + np.exp(-logits)), 0.3, 0.5, 100)
    check(make_model(nms, inputs), inputs, expected=answers)


def test_efficient_nms_counts_its_thresholds_in():
    inputs = {"b": np.float32([[[0, 0, 2, 2], [2, 1, 0, 0], [5, 5, 6, 6]]])}
    inputs["s"] = np.float32([[[0.9], [0.8], [0.5]]])
    answers = {
        "count": np.int32([[2]]),
        "boxes": inputs["b"][:, [0, 2]],
        "best": np.float32([[0.9, 0.5]]),
        "labels": np.int32([[0, 0]]),
    }
    check(efficient(inputs, max_output_boxes=2), inputs, expected=answers)


def test_efficient_nms_of_nothing():
    inputs = {"b": randn(2, 0, 4), "s": randn(2, 0, 3)}
    answers = efficient_answers(inputs["b"][:, :, None], inputs["s"], 0.5, 0.5, 100)
    check(efficient(inputs), inputs, expected=answers)


@pytest.mark.parametrize("op", ["BatchedNMS_TRT", "BatchedNMSDynamic_TRT"])
@pytest.mark.parametrize(
    ("side", "boxes_each", "fields", "margins"),
    [
        (0.3, 1, {}, (0, 0)),
        (3, 4, {"isNormalized": 0, "clipBoxes": 0, "shareLocation": 0}, (1, 1)),
        (3, 1, {"isNormalized": 0, "clipBoxes": 0, "caffeSemantics": 0}, (1, 0)),
    ],
)
def test_batched_nms(op, side, boxes_each, fields, margins):
    boxes, scores = scene(2, 41, 4, boxes_each, side)
    limits = {"topK": 13, "keepTopK": 30, "scoreThreshold": 0.3, "iouThreshold": 0.4}
    nms = node(op, "b s", "count boxes best labels", numClasses=4, **limits, **fields)

    count, found, best, labels, _ = plain_nms(boxes, scores, 0.3, 0.4, 30, 13, margins=margins)
    answers = {
        "count": count[:, None] if "Dynamic" in op else count,
        "boxes": found if fields else found.clip(0, 1),
        "best": best,
        "labels": np.float32(labels),
    }
    inputs = {"b": boxes, "s": scores}
    check(make_model(nms, inputs), inputs, expected=answers)


@pytest.mark.parametrize(("boxes_each", "top"), [(1, -1), (3, 10)])
def test_mmdeploys_nms(boxes_each, top):
    boxes, scores = scene(2, 29, 3, boxes_each)
    fields = {"topk": top, "keep_topk": 50, "score_threshold": 0.2, "iou_threshold": 0.3}
    fields |= {"num_classes": 3, "is_normalized": 0, "clip_boxes": 0, "return_index": 1}
    nms = node("TRTBatchedNMS", "b s", "found labels index", domain="mmdeploy", **fields)

    _, found, best, labels, anchors = plain_nms(boxes, scores, 0.2, 0.3, 50, top % 100)
    answers = {
        "found": np.concatenate([found, best[..., None]], -1),
        "labels": labels,
        "index": anchors + (labels.clip(0) * 29 if boxes_each > 1 else 0),
    }
    inputs = {"b": boxes, "s": scores}
    check(make_model(nms, inputs), inputs, expected=answers)


@pytest.mark.parametrize(
    ("boxes", "fields", "words"),
    [
        ((1, 8, 5), {}, "a box must have 4 numbers"),
        ((1, 7, 4), {}, "differ in number"),
        ((1, 8, 2, 4), {}, "one box for all classes, or one for each"),
        ((1, 8, 4), {"max_output_boxes": 0}, "must be positive, not 0"),
        ((1, 8, 4), {"box_coding": 2}, "box_coding must be 0 or 1"),
    ],
)
def test_what_does_not_fit_is_refused(boxes, fields, words):
    assert words in refusal(efficient({"b": randn(*boxes), "s": randn(1, 8, 3)}, **fields))
