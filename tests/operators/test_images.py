"""Resampling, boxes and the rarer sliding windows."""

import numpy as np
import pytest
from one_node import check_node, check_refusal, floats, sample
from support import expected_outputs, ints, make_model, node, randn

COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode, coordinates):
    x = randn(2, 5, 7, 13)
    settings = {"mode": mode, "coordinate_transformation_mode": coordinates}
    check_node("Resize", x, None, floats(1, 1, 2.5, 0.61), **settings)
    check_node("Resize", x, None, None, ints([2, 5, 1, 32]), **settings)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_antialiased_resize_of_three_axes(mode, dtype):
    x = (randn(1, 2, 9, 11, 23) * 80 % 256).astype(dtype)
    check_node("Resize", x, None, None, ints([4, 17, 5]), axes=[2, 3, 4], mode=mode, antialias=1)


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 9), ("Resize", 10)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_early_resize(op, opset, mode):
    check_node(op, randn(1, 3, 5, 7), floats(1, 1, 2, 1.5), mode=mode, opset=opset, peer="ort")


def test_a_scale_means_what_its_author_wrote():
    """In float32, 0.7 is a little less."""
    check_node(
        "Resize", randn(1, 1, 10, 10), None, floats(1, 1, 0.7, 0.7), mode="linear", peer="ort"
    )


@pytest.mark.parametrize("align", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding, align):
    settings = {"mode": mode, "padding_mode": padding, "align_corners": align}
    check_node(
        "GridSample", randn(2, 3, 5, 7), randn(2, 23, 29, 2), peer="ort", opset=20, **settings
    )


@pytest.mark.parametrize(
    ("image_type", "grid_type"),
    [(np.float32, np.float64), (np.float16, np.float32), (np.float64, np.float16)],
)
def test_a_grid_of_another_type_than_its_image(image_type, grid_type):
    x, grid = randn(1, 2, 4, 6, dtype=image_type), np.zeros((1, 1, 1, 2), grid_type)
    check_node("GridSample", x, grid, expected=x[..., 1:3, 2:4].mean((2, 3), keepdims=True))


def test_a_grid_that_is_not_finite_reads_nothing():
    grid = floats(np.nan, 0, np.inf, 0, 0, -1e30).reshape(1, 1, 3, 2)
    check_node("GridSample", randn(1, 1, 4, 4), grid, expected=np.zeros((1, 1, 1, 3), np.float32))


def boxes(count):
    corners = np.abs(randn(count, 2)) * 5 - 1
    return np.concatenate([corners, corners + np.abs(randn(count, 2)) * 9], 1)


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align(ratio, opset):
    settings = {
        "output_height": 3,
        "output_width": 2,
        "sampling_ratio": ratio,
        "spatial_scale": 0.9,
    }
    inputs = randn(2, 3, 11, 13), boxes(5), ints([0, 1, 1, 0, 1])
    check_node("RoiAlign", *inputs, opset=opset, peer="ort", **settings)


def test_max_roi_pool():
    rois = np.concatenate([floats(0, 1, 1, 0)[:, None], boxes(4)], 1)
    check_node("MaxRoiPool", randn(2, 3, 11, 13), rois, pooled_shape=[2, 3], opset=21, peer="ort")


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(centred):
    inputs = (
        np.stack([boxes(101), boxes(101)]),
        randn(2, 3, 101),
        ints([17]),
        floats(0.3),
        floats(-1),
    )
    check_node("NonMaxSuppression", *inputs, center_point_box=centred, peer="ort")


WINDOW = {"strides": [2, 1], "pads": [1, 0, 2, 1], "dilations": [1, 2]}


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_float64_convolution_agrees_with_float32(op):
    inputs = {"x": randn(2, 6, 7, 9), "w": randn(6, 3, 3, 2), "b": randn(6)}
    model = make_model(node(op, "x w b", "y", group=2, **WINDOW), inputs)
    expected = expected_outputs(model, [inputs], "ort")[0]["y"].astype(np.float64)
    doubles = [x.astype(np.float64) for x in inputs.values()]
    check_node(op, *doubles, group=2, expected=expected, **WINDOW)


def test_convolution_over_four_axes():
    x, w = randn(1, 2, 3, 4, 3, 5), randn(3, 2, 2, 2, 2, 2)
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3, 4, 5))
    check_node("Conv", x, w, expected=np.einsum("ncabdeijkl,mcijkl->nmabde", windows, w))


def test_deformable_convolution():
    inputs = randn(2, 4, 5, 6), randn(4, 2, 2, 2), randn(2, 16, 4, 5), randn(4), randn(2, 8, 4, 5)
    check_node("DeformConv", *inputs, group=2, offset_group=2)


def test_col2im():
    check_node("Col2Im", randn(2, 12, 32), ints([7, 9]), ints([3, 2]), peer="ort", **WINDOW)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize(("axis", "block", "scales"), [(1, 0, ()), (1, 0, (5,)), (2, 4, (2, 5, 3))])
def test_quantization(axis, block, scales, dtype):
    scale, zero_point = np.asarray(np.abs(randn(*scales)) / 50 + 0.001), sample(dtype, *scales)
    settings = {"axis": axis, "block_size": block}
    check_node("QuantizeLinear", randn(2, 5, 11), scale, zero_point, **settings)
    check_node("DequantizeLinear", sample(dtype, 2, 5, 11), scale, zero_point, **settings)


def test_bad_nodes_are_refused():
    x = randn(1, 1, 4, 4)
    check_refusal("must be positive", "Resize", x, None, floats(1, 1, -1, 2))
    check_refusal("exactly one of scales and sizes", "Resize", x)
    check_refusal("image 1, but the batch has 1", "RoiAlign", x, boxes(1), ints([1]))
    check_refusal("not finite", "RoiAlign", x, floats(0, 0, np.inf, 1)[None], ints([0]))
    check_refusal("index 99", "MaxUnpool", x, np.full(x.shape, 99), kernel_shape=[2, 2])
