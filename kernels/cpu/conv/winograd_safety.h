#pragma once

#include <cstdint>

namespace mini_infer::cpu {

// Energy is a sum of squares. A window with this share of its tile's energy has about 64 times the
// usual rounding error, which is still under 1e-4.
inline constexpr float kSmallestEnergyShare = 1.0F / (1 << 14);

// Winograd's transforms mix all the inputs of a tile, and count on those outside an output's own
// window to cancel. A NaN or an infinity never does, and a value far larger than the window's, such
// as -1e9 for "no data", leaves its rounding error behind.
//
// Says whether a tile is free of both. `pixels` has a pointer to the channels of each of its
// (m + 2)^2 inputs, and `height` x `width` of its outputs lie inside the image.
bool is_safe_for_winograd(int64_t tile_size, const float* const* pixels, int64_t channels,
                          int64_t height, int64_t width);

}  // namespace mini_infer::cpu
