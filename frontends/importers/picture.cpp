#include "frontends/importers/picture.h"

#include <libexif/exif-data.h>
#include <stb_image_resize.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "frontends/importers/decoders.h"
#include "host/core/error.h"

namespace mini_infer {
namespace {

constexpr int kUpright = 1;

// The contents decide, since many a picture has another format's extension.
StoredPicture decode_any_format(std::string_view file, int64_t max_pixels) {
  if (file.starts_with("\xff\xd8")) {
    return decode_jpeg(file, max_pixels);
  }
  if (file.starts_with("\x89PNG")) {
    return decode_png(file, max_pixels);
  }
  if (file.starts_with("RIFF") && file.size() >= 12 && file.substr(8, 4) == "WEBP") {
    return decode_webp(file, max_pixels);
  }
  refuse("is neither a PNG or JPEG nor a WebP image, nor a tensor file (.npy, .npz or .pb)");
}

// Cameras store the sensor's rows, and note in EXIF how to turn them.
int orientation_in(std::string exif) {
  if (exif.empty()) {
    return kUpright;
  }
  if (!exif.starts_with(kExifHeading)) {
    exif.insert(0, kExifHeading);
  }

  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) {
    throw std::bad_alloc();
  }
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const uint8_t*>(exif.data()), exif.size());

  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  if (entry != nullptr && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2) {
    return exif_get_short(entry->data, order);
  }
  if (entry != nullptr && entry->format == EXIF_FORMAT_LONG && entry->size >= 4) {
    return static_cast<int>(exif_get_long(entry->data, order));
  }
  return kUpright;
}

Picture with_channels(Picture picture, int channels) {
  if (picture.channels == channels) {
    return picture;
  }

  Picture result{picture.size, channels};
  const size_t count = picture.pixels.size() / picture.channels;
  result.pixels.resize(count * channels);
  for (size_t pixel = 0; pixel < count; ++pixel) {
    if (channels == 3) {
      std::fill_n(&result.pixels[pixel * 3], 3, picture.pixels[pixel]);
    } else {
      // The luma of ITU-R BT.601, in 16 bits of fixed point.
      const uint8_t* rgb = &picture.pixels[pixel * 3];
      result.pixels[pixel] = (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16;
    }
  }
  return result;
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

}  // namespace

// Rounds a half to even, as torchvision's centre crop does.
int64_t crop_margin(int64_t whole, int64_t part) {
  return std::llrint(static_cast<double>(whole - part) / 2);
}

// Rounds down, as YOLO's letterbox does.
int64_t bar_width(int64_t whole, int64_t part) {
  return (whole - part) / 2;
}

Picture start_picture(PictureSize size, int channels, int64_t max_pixels) {
  if (size.height * size.width > max_pixels) {
    fail(StatusCode::kOutOfMemory, "is {}x{}, and the limit is {} pixels", size.width, size.height,
         max_pixels);
  }

  Picture picture{size, channels};
  picture.pixels.reserve(size.height * size.width * channels);
  return picture;
}

uint8_t* picture_row(Picture& picture, int64_t row) {
  const size_t row_bytes = picture.size.width * picture.channels;
  picture.pixels.resize(std::max(picture.pixels.size(), (row + 1) * row_bytes));
  return &picture.pixels[row * row_bytes];
}

void refuse_damaged(std::string_view reason) {
  refuse("is truncated or damaged: {}", reason);
}

Picture decode_picture(std::string_view file, int channels, int64_t max_pixels) {
  auto [picture, exif] = decode_any_format(file, max_pixels);
  return upright(with_channels(std::move(picture), channels), orientation_in(std::move(exif)));
}

Picture resize_and_crop(const Picture& picture, PictureSize resized, PictureSize crop,
                        Interpolation interpolation) {
  const int64_t top = crop_margin(resized.height, crop.height);
  const int64_t left = crop_margin(resized.width, crop.width);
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

Picture with_bars(Picture picture, PictureSize size, uint8_t grey) {
  if (picture.size == size) {
    return picture;
  }

  const int channels = picture.channels;
  const auto [height, width] = picture.size;
  const int64_t top = bar_width(size.height, height);
  const int64_t left = bar_width(size.width, width);

  Picture result{size, channels, std::vector<uint8_t>(size.height * size.width * channels, grey)};
  for (int64_t row = 0; row < height; ++row) {
    std::copy_n(&picture.pixels[row * width * channels], width * channels,
                &result.pixels[((top + row) * size.width + left) * channels]);
  }
  return result;
}

}  // namespace mini_infer
