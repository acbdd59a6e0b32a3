#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/sizes.h"

namespace mini_infer::cpu {

// How the window of a convolution or a pooling slides along one axis.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  // The input position under a tap. It is outside [0, input) in the padding.
  int64_t position(int64_t out, int64_t tap) const {
    return out * stride + tap * dilation - pad_begin;
  }

  // The taps whose positions lie in [low, high).
  Range taps_between(int64_t out, int64_t low, int64_t high) const {
    Range taps{0, kernel};
    if (position(out, 0) < low) {
      taps.begin = std::min(divide_up(low - position(out, 0), dilation), kernel);
    }
    if (position(out, kernel - 1) >= high) {
      taps.end = std::max(divide_up(high - position(out, 0), dilation), taps.begin);
    }
    return taps;
  }

  Range taps_inside(int64_t out) const { return taps_between(out, 0, input); }

  // Those whose taps are all inside. It may be empty, or reach past the last output.
  Range outputs_without_padding() const {
    const int64_t room = input + pad_begin - (kernel - 1) * dilation;
    return {divide_up(pad_begin, stride), divide_up(std::max<int64_t>(room, 0), stride)};
  }

  bool is_pointwise() const {
    return kernel == 1 && stride == 1 && pad_begin == 0 && output == input;
  }

  // How many positions the windows span, padding included.
  int64_t reach() const { return (output - 1) * stride + (kernel - 1) * dilation + 1; }
};

// Images of fewer than three dimensions leave the first axes as they are.
struct Window {
  WindowAxis depth;
  WindowAxis height;
  WindowAxis width;

  int64_t input_pixels() const { return depth.input * height.input * width.input; }
  int64_t output_pixels() const { return depth.output * height.output * width.output; }
  int64_t output_lines() const { return depth.output * height.output; }
  int64_t taps() const { return depth.kernel * height.kernel * width.kernel; }

  bool is_pointwise() const {
    return depth.is_pointwise() && height.is_pointwise() && width.is_pointwise();
  }
};

// A line of output pixels along the width, and the input lines that its windows touch.
class OutputLine {
 public:
  // `index` counts the lines of the whole batch.
  OutputLine(const Window& window, int64_t index)
      : image(index / window.output_lines()),
        z(index / window.height.output % window.depth.output),
        y(index % window.height.output),
        window_(window),
        depth_taps_(window.depth.taps_inside(z)),
        height_taps_(window.height.taps_inside(y)) {}

  int64_t input_lines() const { return depth_taps_.size() * height_taps_.size(); }

  // Calls visit(pixel, tap) with the first pixel of each input line, counted over the whole
  // batch, and the first of the kernel's taps on that line.
  template <typename Visit>
  [[gnu::always_inline]] void for_each_input_line(Visit visit) const {
    const auto& [depth, height, width] = window_;
    for (int64_t i = depth_taps_.begin; i < depth_taps_.end; ++i) {
      const int64_t plane = image * depth.input + depth.position(z, i);
      for (int64_t j = height_taps_.begin; j < height_taps_.end; ++j) {
        visit((plane * height.input + height.position(y, j)) * width.input,
              (i * height.kernel + j) * width.kernel);
      }
    }
  }

  int64_t image;
  int64_t z;
  int64_t y;

 private:
  const Window& window_;
  Range depth_taps_;
  Range height_taps_;
};

// Calls visit(line, x_range) for the parts of lines that make up a range of pixels.
template <typename Visit>
void for_each_line_part(Range pixels, int64_t line_length, Visit visit) {
  for (int64_t line = pixels.begin / line_length; line * line_length < pixels.end; ++line) {
    const int64_t start = line * line_length;
    visit(line, Range{std::max<int64_t>(pixels.begin - start, 0),
                      std::min(pixels.end - start, line_length)});
  }
}

}  // namespace mini_infer::cpu
