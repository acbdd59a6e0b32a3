"""Deformable attention and convolution, grid_sampler and RoiAlign, against plain references."""

import itertools
import math

import numpy as np
import pytest
from support import (
    INSTRUCTION_SETS,
    check,
    expected_outputs,
    make_model,
    node,
    operators,
    randn,
    refusal,
)

LEVELS = np.int32([[7, 5], [4, 3], [1, 2]])
STARTS = np.int32([0, 35, 47])


def attention_inputs(head_size):
    return {
        "v": randn(2, 49, 3, head_size),
        "shapes": LEVELS,
        "starts": STARTS,
        "where": randn(2, 11, 3, 3, 4, 2) * 0.4 + 0.5,
        "weights": randn(2, 11, 3, 3, 4),
    }


def plain_attention(v, shapes, starts, where, weights):
    result = np.zeros((*weights.shape[:3], v.shape[3]))
    for point in np.ndindex(weights.shape):
        item, _, head, level, _ = point
        height, width = shapes[level]
        x, y = where[point] * [width, height] - 0.5
        for row, column in itertools.product(range(height), range(width)):
            share = max(1 - abs(y - row), 0) * max(1 - abs(x - column), 0)
            pixel = v[item, starts[level] + row * width + column, head]
            result[point[:3]] += weights[point] * share * pixel
    return np.float32(result)


@pytest.mark.parametrize("head_size", [5, 32, 37])
@pytest.mark.parametrize(
    ("domain", "op"),
    [
        ("nvidia", "MultiscaleDeformableAttnPlugin_TRT"),
        ("mmdeploy", "MMCVMultiScaleDeformableAttention"),
    ],
)
def test_deformable_attention(target, domain, op, head_size):
    inputs = attention_inputs(head_size)
    answer = plain_attention(**inputs)
    model = make_model(node(op, list(inputs), "y", domain=domain), inputs)
    answer = answer.reshape(2, 11, -1) if domain == "mmdeploy" else answer
    check(model, inputs, expected={"y": answer}, **target)


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_deformable_attention_on_each_instruction_set(isa):
    inputs = attention_inputs(19)
    model = make_model(node("MultiscaleDeformableAttnPlugin_TRT", list(inputs), "y"), inputs)
    check(model, inputs, expected={"y": plain_attention(**inputs)}, env={"MINI_INFER_CPU_ISA": isa})


@pytest.mark.parametrize("is_constant", [False, True])
def test_a_level_outside_the_values_is_refused(is_constant):
    inputs = attention_inputs(4) | {"starts": STARTS + 1}
    attention = node("MultiscaleDeformableAttnPlugin_TRT", list(inputs), "y")
    constants = {name: inputs.pop(name) for name in ("shapes", "starts") if is_constant}
    model = make_model(attention, inputs, constants=constants)
    assert "does not lie within the values" in refusal(model, None if is_constant else inputs)


def check_like(theirs, standard, inputs):
    expected = expected_outputs(make_model(standard, inputs), [inputs])[0]
    model = make_model(theirs, inputs)
    check(model, inputs, expected=expected)
    assert standard.op_type in operators(model)


@pytest.mark.parametrize(
    ("domain", "op", "names", "fields"),
    [
        ("mmcv", "MMCVModulatedDeformConv2d", "x o m w b", {"groups": 2, "deform_groups": 3}),
        ("", "ModulatedDeformConv2d", "x o m w", {"group": 2, "deformable_group": 3}),
        (
            "mmdeploy",
            "MMCVDeformConv2d",
            "x o w",
            {"groups": 2, "deform_groups": 3, "padding": [1, 1, 0, 0]},
        ),
    ],
)
def test_deformable_convolution(domain, op, names, fields):
    inputs = {"x": randn(2, 6, 7, 8), "o": randn(2, 36, 4, 6), "m": randn(2, 18, 4, 6)}
    inputs |= {"w": randn(4, 3, 3, 2), "b": randn(4)}
    fields = {"stride": [2, 1], "padding": [1, 0], "dilation": [1, 2]} | fields
    standard = node(
        "DeformConv",
        [name if name in names else "_" for name in "xwobm"],
        "y",
        strides=[2, 1],
        pads=[1, 0, 1, 0],
        dilations=[1, 2],
        group=2,
        offset_group=3,
    )
    check_like(node(op, names, "y", domain=domain, **fields), standard, inputs)


@pytest.mark.parametrize(
    ("number", "mode", "padding"),
    [(0, "linear", "zeros"), (1, "nearest", "border"), (2, "cubic", "reflection")],
)
def test_grid_sampler(number, mode, padding):
    fields = {"interpolation_mode": number, "padding_mode": number, "align_corners": number % 2}
    standard = node(
        "GridSample", "x g", "y", mode=mode, padding_mode=padding, align_corners=number % 2
    )
    inputs = {"x": randn(2, 3, 5, 6), "g": randn(2, 4, 3, 2)}
    check_like(node("grid_sampler", "x g", "y", domain="mmdeploy", **fields), standard, inputs)


def some_boxes(count, side):
    corners = np.abs(randn(count, 2)) * side / 3
    sizes = np.exp(randn(count, 2) / 4 + randn(count, 1)) * side / 4
    return np.float32(np.column_stack([np.arange(count) % 2, corners, corners + sizes]))


def test_tensorrts_roi_align():
    inputs = {"x": randn(2, 3, 9, 8), "r": some_boxes(5, 16)[:, 1:], "i": np.int64([0, 1, 1, 0, 1])}
    fields = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "sampling_ratio": 2}
    theirs = node("ROIAlign_TRT", "x r i", "y", coordinate_transformation_mode=1, mode=1, **fields)
    check_like(theirs, node("RoiAlign", "x r i", "y", **fields), inputs)


def interpolate(image, y, x):
    height, width = image.shape[1:]
    if not (-1 <= y <= height and -1 <= x <= width):
        return np.zeros(len(image))
    down = np.maximum(1 - np.abs(np.arange(height) - np.clip(y, 0, height - 1)), 0)
    across = np.maximum(1 - np.abs(np.arange(width) - np.clip(x, 0, width - 1)), 0)
    return image @ across @ down


def plain_align(image, box, bins, ratio, aligned, pool):
    start = box[[1, 0]] - aligned / 2
    step = np.maximum(box[[3, 2]] - box[[1, 0]], 1 - aligned) / bins
    counts = [ratio or math.ceil(each) for each in step]

    result = np.empty((len(image), *bins), np.float32)
    for place in np.ndindex(*bins):
        points = [np.add(place, np.add(point, 0.5) / counts) for point in np.ndindex(*counts)]
        result[(slice(None), *place)] = pool(
            [interpolate(image, *(start + step * p)) for p in points], axis=0
        )
    return result


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(("ratio", "aligned"), [(0, 1), (2, 0), (0, 0)])
def test_mmcvs_roi_align(mode, ratio, aligned):
    inputs = {"x": randn(2, 3, 9, 8), "r": some_boxes(6, 32)}
    fields = {"output_height": 2, "output_width": 3, "spatial_scale": 0.25, "aligned": aligned}
    align = node(
        "MMCVRoiAlign", "x r", "y", domain="mmcv", mode=mode, sampling_ratio=ratio, **fields
    )

    pool = np.max if mode == "max" else np.mean
    answer = [
        plain_align(inputs["x"][int(box[0])], box[1:] / 4, (2, 3), ratio, aligned, pool)
        for box in inputs["r"]
    ]
    check(make_model(align, inputs), inputs, expected={"y": np.stack(answer)})


def pyramid(inputs, **fields):
    fields |= {"featmap_strides": [2.0, 4.0, 8.0], "finest_scale": 6, "aligned": 1}
    align = node("MMCVMultiLevelRoiAlign", list(inputs), "y", domain="mmdeploy", **fields)
    return make_model(align, inputs)


def pyramid_inputs():
    maps = {f"x{level}": randn(2, 3, 24 >> level, 20 >> level) for level in range(3)}
    return {"r": some_boxes(30, 48)} | maps


@pytest.mark.parametrize(("averages", "factor"), [(1, 1.0), (0, 1.5)])
def test_multi_level_roi_align(averages, factor):
    inputs = pyramid_inputs()
    answer, levels = [], set()
    for item, *corners in inputs["r"]:
        low, high = np.split(np.float64(corners), 2)
        level = int(np.clip(np.log2(np.sqrt(np.prod(high - low)) / 6) // 1, 0, 2))
        half = ((high - low + 1) * factor - 1) / 2
        box = np.concatenate([(low + high) / 2 - half, (low + high) / 2 + half]) / (2 << level)
        image = inputs[f"x{level}"][int(item)]
        answer.append(plain_align(image, box, (3, 2), 0, 1, np.mean if averages else np.max))
        levels.add(level)

    assert levels == {0, 1, 2}
    model = pyramid(
        inputs, output_height=3, output_width=2, pool_mode=averages, roi_scale_factor=factor
    )
    check(model, inputs, expected={"y": np.stack(answer)})


@pytest.mark.parametrize("averages", [0, 1])
@pytest.mark.parametrize(
    ("column", "value", "words"),
    [(0, 2, "is in image 2"), (3, np.nan, "not finite"), (4, 1e30, "too large to sample")],
)
def test_a_box_that_cannot_be_read_is_refused(averages, column, value, words):
    inputs = pyramid_inputs()
    inputs["r"][7, column] = value
    assert words in refusal(pyramid(inputs, pool_mode=averages), inputs)
