// Decoded images, before they become tensors.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "mini_infer/importers/image.h"

namespace mini_infer {

struct PictureSize {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const PictureSize&) const = default;
};

// Rows of pixels, each grey or RGB.
struct Picture {
  PictureSize size;
  int channels = 0;
  std::vector<uint8_t> pixels;
};

// Upright, as a viewer would show it.
Picture decode_picture(std::string_view file, int channels, int64_t max_pixels);

// The centre of the picture as it would be after an antialiased resize. Only that part is computed.
Picture resize_and_crop(const Picture& picture, PictureSize resized, PictureSize crop,
                        Interpolation interpolation);

// In the middle of a picture of that size, which is grey elsewhere.
Picture with_bars(Picture picture, PictureSize size, uint8_t grey);

// What those two leave out, or add, before the picture's first row or column.
int64_t crop_margin(int64_t whole, int64_t part);
int64_t bar_width(int64_t whole, int64_t part);

// The bytes of a file. The picture must be RGB.
std::string encode_jpeg(const Picture& picture);

}  // namespace mini_infer
