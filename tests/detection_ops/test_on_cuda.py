"""The CUDA kernels against the CPU's, which the other tests compare with plain references.

They run in this process, since CUDA is slow to start.
"""

import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest
from support import PACK_DIR, assert_close, cli, ints, make_model, needs_gpu, node, randn
from test_sampling import STARTS, attention_inputs, pyramid, pyramid_inputs, some_boxes
from test_suppression import scene

import mini_infer

pytestmark = needs_gpu


def on_gpu(model, precision="fp32"):
    return mini_infer.InferenceSession(
        model.SerializeToString(), device="cuda", precision=precision, cpu_fallback="error"
    )


def compare(step, inputs, constants=None, precision="fp32", is_exact=False, **options):
    """The third run is a replay."""
    model = make_model(step, inputs, constants=constants, **options)
    expected = mini_infer.InferenceSession(model.SerializeToString()).run(None, inputs)
    session = on_gpu(model, precision)
    case = onnx.printer.to_text(model.graph)

    for _ in range(3):
        for actual, wanted in zip(session.run(None, inputs), expected, strict=True):
            assert_close(actual, wanted, precision, case)
            assert not is_exact or actual.tobytes() == wanted.tobytes(), case
    return expected


@pytest.fixture(params=["fp32", "fp16", "bf16"])
def precision(request):
    return request.param


def with_ties_and_nans(shape, dtype):
    x = np.round(randn(*shape) * 50)
    if np.dtype(dtype).kind == "i":
        return x.astype(dtype) * (np.iinfo(dtype).max // 500)
    for place, value in enumerate([np.nan, np.inf, -np.inf, -0.0, -np.nan]):
        x.flat[place * 3 :: 997] = value
    return x.astype(dtype)


@pytest.mark.parametrize(
    ("shape", "axis", "ks"),
    [
        ((37, 1), 1, [1]),
        ((3, 128, 5), 1, [1, 128]),
        ((129, 7), 0, [1, 64, 129]),
        ((5, 4096), 1, [256, 4096]),
        ((2, 4097, 3), 1, [3, 2049, 4097]),
        ((2, 40_001), 1, [300, 5000, 40_001]),
        ((300_007,), 0, [1, 1000, 70_000]),
    ],
)
def test_top_k(shape, axis, ks):
    for k, largest in itertools.product(ks, [0, 1]):
        step = node("TopK", "x k", "values indices", axis=axis, largest=largest)
        for x in (randn(*shape), with_ties_and_nans(shape, np.float32)):
            compare(step, {"x": x}, {"k": ints([k])}, is_exact=True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.int32, np.int64])
def test_top_k_of_other_types_and_a_k_that_is_data(dtype):
    for (length, k), largest in itertools.product([(50, 7), (9001, 77), (9001, 9001)], [0, 1]):
        inputs = {"x": with_ties_and_nans((2, length), dtype), "k": ints([k])}
        compare(node("TopK", "x k", "values indices", largest=largest), inputs)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, np.float32, np.int32, np.int64])
def test_non_zero(dtype):
    shapes = [(), (1,), (0, 3), (513,), (3, 5, 7, 11), (1237, 1021)]
    for shape, least in itertools.product(shapes, [-9, 1, 9]):
        x = np.where(randn(*shape) > least, 3, -0.0).astype(dtype)
        compare(node("NonZero", "x", "y"), {"x": x})


def test_non_zero_sees_what_a_16_bit_float_would_lose():
    x = np.float32([1e-30, 0, np.nan, -0.0, -1e-45])
    compare(node("NonZero", "x", "y"), {"x": x}, precision="fp16")


@pytest.mark.parametrize(
    ("batch", "anchors", "classes", "side"),
    [
        (1, 1, 1, 1),
        (2, 0, 3, 1),
        (3, 33, 5, 20),
        (2, 1025, 3, 20),
        (1, 9001, 2, 2),
        (1, 17001, 1, 9),
        (3, 2500, 7, 2),
        (2, 70, 300, 5),
    ],
)
def test_onnx_suppression(batch, anchors, classes, side):
    corners = randn(batch, anchors, 2) * side
    boxes = np.concatenate([corners, corners + randn(batch, anchors, 2)], -1)
    inputs = {"b": boxes, "s": np.round(randn(batch, classes, anchors), 2)}

    compare(node("NonMaxSuppression", "b s", "y"), inputs)
    for most, overlap, centres in [(2**63 - 1, 0.3, 0), (37, 0, 0), (1500, 0.6, 1)]:
        limits = {"most": ints([most]), "overlap": np.float32([overlap])}
        step = node("NonMaxSuppression", "b s most overlap", "y", center_point_box=centres)
        compare(step, inputs, limits)
        step.input.append("least")
        compare(step, inputs | limits | {"least": np.float32([0.5])})


def test_a_chain_of_boxes_that_each_overlap_the_next():
    """Each decision then depends on all the earlier ones."""
    left = np.arange(2100, dtype=np.float32)
    boxes = np.stack([left, 0 * left, left + 2, 0 * left + 1], -1)
    limits = {"most": ints([5000]), "overlap": np.float32([0.25])}
    step = node("NonMaxSuppression", "b s most overlap", "y")
    (kept,) = compare(step, {"b": boxes[None], "s": -left[None, None]}, limits)
    assert kept[:, 2].tolist() == list(range(0, 2100, 2))


def test_boxes_that_their_class_moves_apart_stay_exact_at_fp16():
    """torchvision and Ultralytics keep classes apart so, far beyond what a float16 can tell."""
    boxes, scores = scene(1, 200, 1)
    inputs = {"b": np.round(boxes[:, :, 0]), "s": np.round(scores.mT * 1024) / 1024}
    inputs["labels"] = 70 + np.arange(200) % 3
    constants = {"most": ints([200]), "overlap": np.float32([0.5]), "last": ints([-1])}
    nodes = [
        node("Cast", "labels", "as_floats", to=1),
        node("Mul", "as_floats side", "shifts"),
        node("Unsqueeze", "shifts last", "column"),
        node("Add", "b column", "apart"),
        node("NonMaxSuppression", "apart s most overlap", "y"),
    ]
    side = {"side": np.array(7680, np.float32)}
    compare(nodes, inputs, constants | side, "fp16")
    compare(nodes, inputs | side, constants, "fp16")


SCENES = [(2, 0, 3, 1), (3, 37, 1, 1), (2, 301, 5, 5), (2, 8400, 7, 1)]


@pytest.mark.parametrize("sizes", SCENES)
def test_efficient_nms(sizes):
    boxes, scores = scene(*sizes)
    for fields in [
        {},
        {"max_output_boxes": 3000, "score_threshold": 0.1, "background_class": 0},
        {"class_agnostic": 1, "iou_threshold": 0.2},
        {"score_activation": 1, "score_threshold": 0.7, "iou_threshold": 0.0},
    ]:
        step = node("EfficientNMS_TRT", "b s", "count boxes best labels", domain="TRT", **fields)
        compare(step, {"b": boxes, "s": np.round(scores, 3)})


@pytest.mark.parametrize(("coding", "anchor_batch"), [(0, 1), (1, 1), (1, 2)])
def test_efficient_nms_with_anchors(coding, anchor_batch):
    inputs = {"b": randn(2, 131, 4) / 3, "s": randn(2, 131, 3)}
    inputs["a"] = np.abs(randn(anchor_batch, 131, 4)) + 1
    compare(node("EfficientNMS_TRT", "b s a", "count boxes best labels", box_coding=coding), inputs)


@pytest.mark.parametrize("sizes", SCENES)
def test_batched_nms(sizes):
    shared = {"shareLocation": int(sizes[3] == 1), "scoreThreshold": 0.3, "iouThreshold": 0.4}
    for side, fields in [
        (0.3, {"topK": 13, "keepTopK": 30, "backgroundLabelId": 0}),
        (9, {"topK": 2000, "keepTopK": 1100, "isNormalized": 0, "clipBoxes": 0}),
        (9, {"topK": 99, "keepTopK": 5, "isNormalized": 0, "clipBoxes": 0, "caffeSemantics": 0}),
    ]:
        boxes, scores = scene(*sizes, side)
        inputs = {"b": boxes, "s": np.round(scores, 3)}
        for op in ("BatchedNMS_TRT", "BatchedNMSDynamic_TRT"):
            compare(node(op, "b s", "count boxes best labels", **shared, **fields), inputs)

        boxes[:, ::7] = boxes[:, ::7, :, ::-1]
        limits = {"topk": fields["topK"] - 14, "keep_topk": fields["keepTopK"], "return_index": 1}
        limits |= {"iou_threshold": 0.3, "clip_boxes": int(side < 1)}
        compare(node("TRTBatchedNMS", "b s", "y labels index", domain="mmdeploy", **limits), inputs)


@pytest.mark.parametrize("image", [(9,), (7, 10), (1, 5), (3, 4, 5)])
def test_grid_sample(precision, image):
    grid = randn(2, *(size + 3 for size in image), len(image)) * 1.5
    grid.flat[:5] = [-1, 1, 0, 0.5, -3]
    inputs = {"x": randn(2, 11, *image), "g": grid}

    forms = [["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1]]
    for mode, padding, corners in itertools.product(*forms):
        step = node(
            "GridSample", "x g", "y", mode=mode, padding_mode=padding, align_corners=corners
        )
        compare(step, inputs, precision=precision)


@pytest.mark.parametrize("padding", ["zeros", "border"])
def test_grid_sample_of_what_is_not_finite(padding):
    inputs = {"x": randn(1, 2, 6, 5), "g": randn(1, 9, 9, 2)}
    inputs["x"][0, 0, 0, 0] = np.nan
    inputs["g"].flat[:12:3] = [np.nan, np.inf, -np.inf, 1e30]
    compare(node("GridSample", "x g", "y", padding_mode=padding), inputs)


@pytest.mark.parametrize("channels", [3, 16])
def test_roi_align(precision, channels):
    boxes = some_boxes(23, 32)
    boxes[:3, 1:] = [[-30, -20, 9, 9], [20, 20, 8, 4], [5, 5, 5, 5]]
    x = randn(2, channels, 9, 8)
    bins = {"output_height": 2, "output_width": 3, "spatial_scale": 0.25}

    for mode, ratio, aligned in itertools.product(["avg", "max"], [0, 2], [0, 1]):
        fields = bins | {"mode": mode, "sampling_ratio": ratio}
        step = node("MMCVRoiAlign", "x r", "y", domain="mmcv", aligned=aligned, **fields)
        compare(step, {"x": x, "r": boxes}, precision=precision)

        inputs = {"x": x, "r": boxes[:, 1:].copy(), "i": ints(boxes[:, 0])}
        step = node("RoiAlign", "x r i", "y", **fields)
        compare(step, inputs, precision=precision, opset=16 if aligned else 10)


@pytest.mark.parametrize(("averages", "factor"), [(1, 1.0), (0, 1.5)])
def test_multi_level_roi_align(precision, averages, factor):
    inputs = pyramid_inputs()
    model = pyramid(inputs, output_height=3, pool_mode=averages, roi_scale_factor=factor)
    compare(model.graph.node[0], inputs, precision=precision)


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [(0, 2, "is in image 2"), (3, np.nan, "not finite"), (4, 1e30, "too large to sample")],
)
def test_a_box_that_cannot_be_read_fails_only_its_run(column, value, words):
    inputs = pyramid_inputs()
    session = on_gpu(pyramid(inputs))
    (before,) = session.run(None, inputs)

    spoilt = inputs["r"].copy()
    spoilt[7, column] = value
    with pytest.raises(mini_infer.Error, match=words):
        session.run(None, inputs | {"r": spoilt})
    assert_close(session.run(None, inputs)[0], before)


@pytest.mark.parametrize(
    ("channels", "groups", "offset_groups", "optional"),
    [(3, 1, 1, "_ _"), (32, 1, 2, "b m"), (48, 2, 3, "_ m"), (8, 8, 1, "b")],
)
def test_deform_conv(precision, channels, groups, offset_groups, optional):
    inputs = {"x": randn(2, channels, 7, 8), "o": randn(2, 12 * offset_groups, 4, 7) * 2}
    inputs["m"] = randn(2, 6 * offset_groups, 4, 7)
    weights = {"w": randn(16, channels // groups, 3, 2), "b": randn(16)}
    fields = {"strides": [2, 1], "pads": [1, 0, 1, 1], "dilations": [1, 2], "group": groups}

    step = node("DeformConv", f"x w o {optional}", "y", offset_group=offset_groups, **fields)
    compare(step, inputs, weights, precision)
    compare(step, inputs | weights, precision=precision)


@pytest.mark.parametrize("head_size", [5, 32])
def test_deformable_attention(precision, head_size):
    inputs = attention_inputs(head_size)
    inputs["where"].flat[:900:300] = [np.nan, np.inf, 1e20]
    inputs["shapes"] = ints(inputs["shapes"])
    step = node("MultiscaleDeformableAttnPlugin_TRT", list(inputs), "y")
    compare(step, inputs, precision=precision)

    with pytest.raises(mini_infer.Error, match="level 2 does not lie within the values"):
        on_gpu(make_model(step, inputs), precision).run(None, inputs | {"starts": STARTS + 1})


def test_the_pack_passes_its_check():
    cli("check", PACK_DIR / "cuda_detection.so", "--allow-untried")
