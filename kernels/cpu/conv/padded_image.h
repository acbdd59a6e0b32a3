#pragma once

#include <algorithm>
#include <vector>

#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/row_grid.h"

namespace mini_infer::cpu {

// A convolution's input as the left operand of a product, whose rows are the windows. They are
// read in place, from the input or from a staged copy: one copy, whatever the kernel's size.
// Sizes and offsets are in elements.
class PaddedImage {
 public:
  // An input that needs padding is always staged.
  PaddedImage(const ConvShape& shape, bool needs_conversion);

  bool is_staged() const { return staged_; }
  int64_t staged_size() const { return staged_ ? shape_.batch * image_stride_ : 0; }

  // A row holds one group's channels, tap after tap.
  RowGrid windows() const;

  // Fills the staged copy by calls of pad(elements) and copy(image, pixels, first_element).
  template <typename Pad, typename Copy>
  void stage(const Parallel& parallel, Pad pad, Copy copy) const {
    constexpr int64_t kElementsPerTask = 8192;
    const int64_t channels = shape_.input_channels;
    const int64_t line_length = extent(shape_.window.width);
    const int64_t lines = shape_.batch * extent(shape_.window.depth) * extent(shape_.window.height);

    const auto stage_line = [&](int64_t line, Range part) {
      const auto element = [&](int64_t x) { return line * line_stride_ + x * channels; };
      const auto [inside, image, first_pixel] = source_of(line, part);
      pad(Range{element(part.begin), element(inside.begin)});
      if (inside.size() > 0) {
        copy(image, Range{first_pixel, first_pixel + inside.size()}, element(inside.begin));
      }
      pad(Range{element(inside.end), element(part.end)});
    };
    parallel.for_ranges(lines * line_length, kElementsPerTask / (channels + 1),
                        [&](int64_t begin, int64_t end) {
                          for_each_line_part({begin, end}, line_length, stage_line);
                        });
  }

 private:
  // Which pixels of a part of a staged line are not padding, and where they come from.
  struct Source {
    Range inside;
    int64_t image;
    int64_t first_pixel;
  };

  Source source_of(int64_t line, Range part) const;
  int64_t extent(const WindowAxis& axis) const { return staged_ ? axis.reach() : axis.input; }

  ConvShape shape_;
  bool staged_;
  int64_t line_stride_;
  int64_t plane_stride_;
  int64_t image_stride_;
  int64_t segment_length_;
  std::vector<int64_t> segment_offsets_;
};

// Taps that are neighbours in memory share a segment.
inline int64_t segment_length_of(const ConvShape& shape) {
  const WindowAxis& width = shape.window.width;
  const int64_t taps = shape.groups == 1 && width.dilation == 1 ? width.kernel : 1;
  return taps * (shape.input_channels / shape.groups);
}

}  // namespace mini_infer::cpu
