#include "frontends/importers/picture.h"

#include <stb_image.h>
#include <stb_image_resize.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <memory>

#include "host/core/error.h"
#include "host/core/limits.h"

namespace mini_infer {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kJpegMagic = "\xff\xd8";
constexpr std::string_view kPngMagic = "\x89PNG";
constexpr int kUpright = 1;

// 0 beyond the end, so that damaged metadata reads as absent.
uint32_t number_at(std::string_view bytes, size_t offset, size_t size, bool big_endian = true) {
  uint32_t number = 0;
  for (size_t index = 0; index < size && offset + size <= bytes.size(); ++index) {
    const size_t position = offset + (big_endian ? index : size - 1 - index);
    number = number << 8 | static_cast<uint8_t>(bytes[position]);
  }
  return number;
}

int orientation_in_tiff(std::string_view tiff) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr size_t kEntryBytes = 12;

  const bool big_endian = tiff.starts_with("MM");
  const size_t directory = number_at(tiff, 4, 4, big_endian);
  const size_t entries = number_at(tiff, directory, 2, big_endian);
  for (size_t index = 0; index < entries; ++index) {
    const size_t entry = directory + 2 + index * kEntryBytes;
    if (number_at(tiff, entry, 2, big_endian) == kOrientationTag) {
      return static_cast<int>(number_at(tiff, entry + 8, 2, big_endian));
    }
  }
  return kUpright;
}

// Cameras store the sensor's rows, and note in EXIF how to turn them.
int orientation_of_jpeg(std::string_view file) {
  constexpr std::string_view kExif = "Exif\0\0"sv;
  constexpr uint32_t kStartOfScan = 0xffda;

  size_t segment = kJpegMagic.size();
  while (segment + 4 < file.size() && number_at(file, segment, 2) != kStartOfScan) {
    const size_t length = number_at(file, segment + 2, 2);
    const std::string_view body = file.substr(segment + 4, length);
    if (body.starts_with(kExif)) {
      return orientation_in_tiff(body.substr(kExif.size()));
    }
    segment += 2 + length;
  }
  return kUpright;
}

Picture upright(Picture stored, int orientation) {
  if (orientation <= kUpright || orientation > 8) {
    return stored;
  }

  const bool transpose = orientation >= 5;
  const bool flip_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flip_rows =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const auto [height, width] = stored.size;

  Picture turned{transpose ? PictureSize{width, height} : stored.size, stored.channels};
  turned.pixels.resize(stored.pixels.size());
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      const int64_t y = flip_rows ? height - 1 - row : row;
      const int64_t x = flip_columns ? width - 1 - column : column;
      const int64_t target = transpose ? x * height + y : y * width + x;
      std::copy_n(&stored.pixels[(row * width + column) * stored.channels], stored.channels,
                  &turned.pixels[target * stored.channels]);
    }
  }
  return turned;
}

// Rounds a half to even, as torchvision's centre crop does.
int64_t margin(int64_t whole, int64_t part) {
  return std::llrint(static_cast<double>(whole - part) / 2);
}

}  // namespace

Picture decode_picture(std::string_view file, int channels) {
  const bool is_jpeg = file.starts_with(kJpegMagic);
  if (!is_jpeg && !file.starts_with(kPngMagic)) {
    refuse("is neither a PNG or JPEG image, nor a tensor file ending in .npy or .pb");
  }

  int width = 0;
  int height = 0;
  const auto* bytes = reinterpret_cast<const uint8_t*>(file.data());
  const auto size = static_cast<int>(std::min<size_t>(file.size(), INT_MAX));
  if (stbi_info_from_memory(bytes, size, &width, &height, nullptr) != 0 &&
      int64_t{width} * height > limits::kImagePixels) {
    refuse("is {}x{}, and the limit is {} pixels", width, height, limits::kImagePixels);
  }

  const std::unique_ptr<uint8_t, void (*)(void*)> pixels(
      stbi_load_from_memory(bytes, size, &width, &height, nullptr, channels), stbi_image_free);
  if (!pixels) {
    const char* reason = stbi_failure_reason();
    refuse("is truncated or damaged: {}", reason != nullptr ? reason : "it cannot be decoded");
  }

  Picture picture{{height, width}, channels};
  picture.pixels.assign(pixels.get(), pixels.get() + size_t{1} * height * width * channels);
  return upright(std::move(picture), is_jpeg ? orientation_of_jpeg(file) : kUpright);
}

Picture resize_and_crop(const Picture& picture, PictureSize resized, PictureSize crop,
                        Interpolation interpolation) {
  const int64_t top = margin(resized.height, crop.height);
  const int64_t left = margin(resized.width, crop.width);
  const int channels = picture.channels;

  Picture result{crop, channels};
  result.pixels.resize(crop.height * crop.width * channels);

  if (resized == picture.size) {
    for (int64_t row = 0; row < crop.height; ++row) {
      std::copy_n(&picture.pixels[((top + row) * resized.width + left) * channels],
                  crop.width * channels, &result.pixels[row * crop.width * channels]);
    }
    return result;
  }

  // Catmull-Rom is the cubic that Pillow uses, and so the one that most models were trained with.
  const stbir_filter filter =
      interpolation == Interpolation::kBicubic ? STBIR_FILTER_CATMULLROM : STBIR_FILTER_TRIANGLE;
  const auto [height, width] = picture.size;
  const int done = stbir_resize_subpixel(
      picture.pixels.data(), width, height, 0, result.pixels.data(), crop.width, crop.height, 0,
      STBIR_TYPE_UINT8, channels, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP,
      filter, filter, STBIR_COLORSPACE_LINEAR, nullptr, static_cast<float>(resized.width) / width,
      static_cast<float>(resized.height) / height, left, top);
  if (done == 0) {
    fail(StatusCode::kOutOfMemory, "is too large to resize");
  }
  return result;
}

}  // namespace mini_infer
