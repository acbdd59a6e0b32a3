#pragma once

// A maximum passes NaN on. A window that lies wholly in the padding gives the lowest value.

#include <cmath>
#include <cstdint>
#include <limits>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/window.h"

namespace mini_infer::cpu {

enum class PoolKind { kMax, kAverage, kAverageWithPadding };

struct PoolShape {
  PoolKind kind = PoolKind::kMax;
  int64_t batch = 1;
  int64_t channels = 1;
  Window window;

  // What an average divides by. Positions past the padding, which ceil_mode adds, never count.
  int64_t divisor(const OutputLine& line, int64_t x) const {
    const auto count = [&](const WindowAxis& axis, int64_t out) {
      return kind == PoolKind::kAverageWithPadding
                 ? axis.taps_between(out, -axis.pad_begin, axis.input + axis.pad_end).size()
                 : axis.taps_inside(out).size();
    };
    return count(window.depth, line.z) * count(window.height, line.y) * count(window.width, x);
  }
};

void pool_channels_last(const PoolShape& shape, const float* input, float* output,
                        const Parallel& parallel);

// Each plane is an image of one channel. It is vectorised only where the width's stride is 1.
inline void pool_planar(const PoolShape& shape, const float* input, float* output,
                        const Parallel& parallel) {
  pool_channels_last({shape.kind, shape.batch * shape.channels, 1, shape.window}, input, output,
                     parallel);
}

void average_planes(const float* input, int64_t planes, int64_t pixels, float* output,
                    const Parallel& parallel);

void max_pool_bytes_channels_last(const PoolShape& shape, const void* input, bool is_signed,
                                  void* output, const Parallel& parallel);

// Calls visit(line, x, output_index) for each output of a planar (NCHW) pooling. The line's
// `image` counts planes.
template <typename Visit>
void for_each_planar_window(const PoolShape& shape, const Parallel& parallel, Visit visit) {
  constexpr int64_t kTapsPerTask = 4096;
  const Window& window = shape.window;
  const int64_t width = window.width.output;
  const int64_t lines = shape.batch * shape.channels * window.output_lines();
  const int64_t grain = kTapsPerTask / (width * window.taps() + 1);
  parallel.for_ranges(lines, grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const OutputLine line(window, index);
      for (int64_t x = 0; x < width; ++x) {
        visit(line, x, index * width + x);
      }
    }
  });
}

// `indices`, unless null, receives the flat index in the input of each window's first maximum.
template <typename T>
void max_pool_planar(const PoolShape& shape, const T* input, T* output, int64_t* indices,
                     const Parallel& parallel) {
  using Limits = std::numeric_limits<T>;
  const WindowAxis& width = shape.window.width;
  for_each_planar_window(shape, parallel, [&](const OutputLine& line, int64_t x, int64_t index) {
    const Range taps = width.taps_inside(x);
    T best = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    int64_t best_index = -1;
    line.for_each_input_line([&](int64_t first_pixel, int64_t /*first_tap*/) {
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
        const int64_t pixel = first_pixel + width.position(x, tap);
        if (best_index < 0 || input[pixel] > best || std::isnan(input[pixel])) {
          best = input[pixel];
          best_index = pixel;
        }
      }
    });
    output[index] = best;
    if (indices != nullptr) {
      indices[index] = best_index;
    }
  });
}

template <typename T>
void average_pool_planar(const PoolShape& shape, const T* input, T* output,
                         const Parallel& parallel) {
  const WindowAxis& width = shape.window.width;
  for_each_planar_window(shape, parallel, [&](const OutputLine& line, int64_t x, int64_t index) {
    const Range taps = width.taps_inside(x);
    double sum = 0;
    line.for_each_input_line([&](int64_t first_pixel, int64_t /*first_tap*/) {
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
        sum += input[first_pixel + width.position(x, tap)];
      }
    });
    output[index] = static_cast<T>(sum / shape.divisor(line, x));
  });
}

}  // namespace mini_infer::cpu
