#pragma once

// The transforms of Winograd's F(m x m, 3 x 3), for m = 2 or 4. A tile of m x m outputs is made
// from (m + 2)^2 points, each the product of a transformed input and a transformed weight.

#include <cstdint>

#include "kernels/cpu/epilogue.h"

namespace mini_infer::cpu {

inline constexpr int64_t kMaxWinogradPoints = 36;

// Vectors of channels at each point. There is room for a whole number of vectors.
struct WinogradPoints {
  float* data;
  int64_t point_stride;
};

// The part of a tile that lies inside the output image.
struct WinogradOutputTile {
  float* output;
  const float* residual;
  const float* bias;
  Bounds bounds;
  int64_t height;
  int64_t width;
  int64_t line_stride;
  int64_t pixel_stride;
};

// `taps` is [9][filters], where `filters` is a whole number of vectors.
void transform_winograd_weights(int64_t tile_size, const float* taps, int64_t filters,
                                WinogradPoints points);

// The inverse, which is exact to a few roundings of each filter's largest tap. Smaller taps are
// zero.
void recover_winograd_taps(int64_t tile_size, const float* points, int64_t point_stride,
                           int64_t filters, float* taps, int64_t tap_stride);

// `pixels` has a pointer to the channels of each of the tile's (m + 2)^2 inputs. Returns true if
// they are plainly safe, and false if is_safe_for_winograd has to tell.
bool transform_winograd_input(int64_t tile_size, const float* const* pixels, int64_t channels,
                              WinogradPoints points);

void transform_winograd_output(int64_t tile_size, WinogradPoints points, int64_t channels,
                               const WinogradOutputTile& tile);

}  // namespace mini_infer::cpu
