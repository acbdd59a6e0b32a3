"""Images as inputs, held to Pillow. A model that changes nothing shows what was read."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import randn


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


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def as_pillow_shows(content, mode="RGB"):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert(mode))


@pytest.fixture
def read(through, tmp_path):
    def run(content, spec=PIXELS, status=0):
        (tmp_path / "image.JPG").write_bytes(content)
        result = through(tmp_path / "image.JPG", spec, status)
        return result if status else result[0]

    return run


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, depth, colour, pixels, interlace=0):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def without_segments(jpeg, marker):
    while (start := jpeg.find(marker)) >= 0:
        jpeg = jpeg[:start] + jpeg[start + 2 + int.from_bytes(jpeg[start + 2 : start + 4], "big") :]
    return jpeg


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True, "subsampling": 1}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {"lossless": True}),
        ("WEBP", "RGB", {"save_all": True, "append_images": [Image.new("RGB", (37, 21))]}),
        ("PNG", "P", {"transparency": 3, "bits": 4}),
    ],
)
def test_every_format_gives_pillows_pixels(read, kind, mode, options):
    content = encoded(picture(37, 21).convert(mode), kind, **options)
    np.testing.assert_array_equal(read(content), as_pillow_shows(content))

    grey = read(content, (np.uint8, [1, "height", "width", 1]))
    np.testing.assert_array_equal(grey[..., 0], as_pillow_shows(content, "L"))


def test_an_interlaced_png_of_16_bits(read):
    pixels = (np.asarray(picture(11, 9)).astype(np.uint16) * 257).astype(">u2")
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4)]
    passes += [(2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    rows = [row for y, x, down, right in passes for row in pixels[y::down, x::right]]
    content = png(11, 9, 16, 2, zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)), 1)
    np.testing.assert_array_equal(read(content), pixels >> 8)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_photo_is_turned_upright(read, kind, orientation):
    content = encoded(picture(48, 32), kind, exif=turned(orientation))
    assert as_pillow_shows(content).shape[0] == (48 if orientation > 4 else 32)
    np.testing.assert_array_equal(read(content), as_pillow_shows(content))


def test_a_pngs_orientation_may_follow_its_pixels_or_be_text(read):
    plain, exif = encoded(picture(12, 8), "PNG"), turned(6).tobytes()
    text = f"Raw profile type exif\0\nexif\n{len(exif):8}\n{exif.hex()}\n".encode()
    for extra in (chunk(b"eXIf", exif[6:]), chunk(b"tEXt", text)):
        content = plain[:-12] + extra + plain[-12:]
        np.testing.assert_array_equal(read(content), np.rot90(as_pillow_shows(plain), -1))


@pytest.mark.parametrize(
    ("mode", "change"),
    [
        ("RGB", lambda jpeg: jpeg.replace(b"\xff\xe1", b"\xff\xff\xff\xe1", 1)),
        ("RGB", lambda jpeg: without_segments(jpeg, b"\xff\xc4")),
        ("RGB", lambda jpeg: jpeg.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1)),
        ("RGB", lambda jpeg: jpeg[:-2] + bytes(40) + jpeg[-2:] + bytes(500)),
        ("RGB", lambda jpeg: jpeg[:-2]),
        ("CMYK", lambda jpeg: without_segments(jpeg, b"\xff\xee")),
    ],
    ids=["fill bytes", "no tables", "stray bytes", "padding", "no end marker", "no Adobe marker"],
)
def test_jpegs_as_devices_write_them(read, mode, change):
    clean = encoded(picture(48, 32).convert(mode), "JPEG", exif=turned(6))
    assert change(clean) != clean
    np.testing.assert_array_equal(read(change(clean)), as_pillow_shows(clean))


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


@pytest.mark.parametrize(
    ("kind", "options"), [("PNG", {}), ("JPEG", {}), ("JPEG", {"progressive": True}), ("WEBP", {})]
)
def test_a_cut_image_is_refused(read, kind, options):
    content = encoded(picture(64, 64), kind, **options)
    last_scan = content.rfind(b"\xff\xda")
    for size in (20, len(content) * 2 // 3, len(content) - 20, max(last_scan, 30)):
        assert "image.JPG: is truncated or damaged" in read(content[:size], status=1)


def test_a_png_with_a_wrong_checksum_is_refused(read):
    pixels = zlib.compress(b"\0abc", 0)
    assert read(png(3, 1, 8, 0, pixels))[0, :, 0].tobytes() == b"abc"
    content = png(3, 1, 8, 0, pixels)
    assert "CRC" in read(content[:-16] + bytes(4) + content[-12:], status=1)
    assert "data check" in read(png(3, 1, 8, 0, pixels.replace(b"abc", b"abd")), status=1)


def test_what_is_too_much_or_no_image_is_refused(read):
    assert "the limit is" in read(png(20_000, 20_000, 8, 0, b""), status=1)
    assert "neither a PNG or JPEG" in read(encoded(picture(8, 8), "GIF"), status=1)

    content = encoded(picture(8, 8), "JPEG", progressive=True)
    # The first scan, made to give all bits of its coefficient, may be repeated without end.
    start = content.index(b"\xff\xda")
    scan = bytearray(content[start : content.index(b"\xff\xc4", start)])
    scan[1 + scan[3]] = 0
    endless = content[:start] + scan * 300 + b"\xff\xd9"
    assert "more than 256 scans" in read(endless, status=1)
