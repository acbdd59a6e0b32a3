#include "kernels/cpu/conv/padded_image.h"

namespace mini_infer::cpu {
namespace {

bool reads_padding(const WindowAxis& axis) {
  return axis.pad_begin > 0 || axis.reach() > axis.input;
}

}  // namespace

PaddedImage::PaddedImage(const ConvShape& shape, bool needs_conversion)
    : shape_(shape), segment_length_(segment_length_of(shape)) {
  const auto& [depth, height, width] = shape.window;
  staged_ =
      needs_conversion || reads_padding(depth) || reads_padding(height) || reads_padding(width);
  line_stride_ = extent(width) * shape.input_channels;
  plane_stride_ = extent(height) * line_stride_;
  image_stride_ = extent(depth) * plane_stride_;

  const bool whole_lines = segment_length_ > shape.input_channels / shape.groups;
  for (int64_t z = 0; z < depth.kernel; ++z) {
    for (int64_t y = 0; y < height.kernel; ++y) {
      for (int64_t x = 0; x < (whole_lines ? 1 : width.kernel); ++x) {
        segment_offsets_.push_back(z * depth.dilation * plane_stride_ +
                                   y * height.dilation * line_stride_ +
                                   x * width.dilation * shape.input_channels);
      }
    }
  }
}

RowGrid PaddedImage::windows() const {
  const auto& [depth, height, width] = shape_.window;
  return {.counts = {shape_.batch, depth.output, height.output, width.output},
          .strides = {image_stride_, depth.stride * plane_stride_, height.stride * line_stride_,
                      width.stride * shape_.input_channels},
          .segment_offsets = segment_offsets_,
          .segment_length = segment_length_};
}

PaddedImage::Source PaddedImage::source_of(int64_t line, Range part) const {
  const auto& [depth, height, width] = shape_.window;
  const int64_t z = line / extent(height) % extent(depth) - depth.pad_begin;
  const int64_t y = line % extent(height) - height.pad_begin;
  if (z < 0 || z >= depth.input || y < 0 || y >= height.input) {
    return {.inside = {part.end, part.end}};
  }
  const Range inside{std::clamp(width.pad_begin, part.begin, part.end),
                     std::clamp(width.pad_begin + width.input, part.begin, part.end)};
  return {.inside = inside,
          .image = line / (extent(depth) * extent(height)),
          .first_pixel = (z * height.input + y) * width.input + inside.begin - width.pad_begin};
}

}  // namespace mini_infer::cpu
