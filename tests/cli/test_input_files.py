"""Tensor files and images as inputs. A model that changes nothing shows what was read."""

import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps
from support import cli, make_model, node, randn, refusal


@pytest.fixture
def through(tmp_path):
    def run(path, spec, status=0, **options):
        onnx.save(make_model(node("Identity", "x", "y"), {"x": spec}), tmp_path / "model.onnx")
        settings = {f"inputs.x.{key}": value for key, value in options.items()}
        arguments = [tmp_path / "model.onnx", "--input", path, "--output-dir", tmp_path / "out"]
        done = cli("run", *arguments, status=status, **settings)
        return done.stderr if status else np.load(tmp_path / "out/y.npy")

    return run


@pytest.mark.parametrize(
    "stored",
    [lambda x: x, np.asfortranarray, lambda x: x.astype(">f4")],
    ids=["plain", "fortran", "big-endian"],
)
def test_npy_files(through, tmp_path, stored):
    x = randn(2, 3, 5)
    np.save(tmp_path / "x.npy", stored(x))
    np.testing.assert_array_equal(through(tmp_path / "x.npy", x), x)


def test_broken_npy_files(through, tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, randn(4))
    path.write_bytes(path.read_bytes()[:-1])
    assert "x.npy: is truncated" in through(path, [4], status=1)

    np.save(path, np.array(["text"]))
    assert "save plain numbers" in through(path, [4], status=1)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"x": randn(2, 4)}, ["'x'", "[2, 4]", "[batch, 3]"]),
        ({"x": randn(3)}, ["'x'", "[3]", "[batch, 3]"]),
        ({"x": randn(2, 3, dtype=np.float64)}, ["'x'", "float64", "float32"]),
        ({"z": randn(2, 3)}, ["'z'", "x"]),
        ({}, ["'x'"]),
    ],
    ids=["size", "rank", "type", "name", "missing"],
)
def test_a_wrong_input_is_named_with_what_was_expected(given, expected):
    message = refusal(make_model(node("Relu", "x", "y"), {"x": ["batch", 3]}), given)
    for part in expected:
        assert part in message


def picture(width, height):
    """Smooth, and different in every corner and channel."""
    pixels = np.clip(randn(5, 4, 3) * 60 + 128, 0, 255).astype(np.uint8)
    return Image.fromarray(pixels).resize((width, height), Image.BICUBIC)


PIXELS = (np.uint8, [1, "height", "width", 3])


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_every_kind_of_png(through, tmp_path, mode):
    image = picture(13, 9).convert(mode)
    image.save(tmp_path / "image.png")
    np.testing.assert_array_equal(through(tmp_path / "image.png", PIXELS)[0], image.convert("RGB"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright(through, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture(48, 32).save(tmp_path / "photo.JPG", exif=exif, quality=95, subsampling=0)

    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "photo.JPG")), float)
    np.testing.assert_allclose(through(tmp_path / "photo.JPG", PIXELS)[0], expected, atol=3)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(301, 200), (37, 59)])
def test_resize_crop_and_normalise_as_pillow_does(through, tmp_path, interpolation, size):
    image = picture(*size)
    image.save(tmp_path / "image.png")
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]

    width, height = (side * 64 // min(size) for side in size)
    resized = image.resize((width, height), getattr(Image, interpolation.upper()))
    left, top = round((width - 56) / 2), round((height - 56) / 2)
    expected = (np.asarray(resized)[top : top + 56, left : left + 56] / 255 - mean) / std

    options = {"resize": 64, "interpolation": interpolation, "mean": mean, "std": std}
    actual = through(tmp_path / "image.png", [1, 3, 56, 56], **options)
    np.testing.assert_allclose(actual[0].transpose(1, 2, 0), expected, atol=2.01 / 255 / min(std))


def test_channel_order_and_scale(through, tmp_path):
    image = picture(6, 5)
    image.save(tmp_path / "image.png")
    actual = through(tmp_path / "image.png", [1, 5, 6, 3], channel_order="BGR", scale=1)
    np.testing.assert_array_equal(actual[0], np.asarray(image)[..., ::-1])


def test_broken_images(through, tmp_path):
    path = tmp_path / "image.png"
    picture(64, 64).save(path)
    path.write_bytes(path.read_bytes()[:200])
    assert "image.png: is truncated or damaged" in through(path, PIXELS, status=1)

    picture(8, 8).save(path, format="GIF")
    assert "neither a PNG or JPEG" in through(path, PIXELS, status=1)
