#include "kernels/cpu/conv/winograd_safety.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_safety.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

// The energy of each of kCount pixels, spread over the lanes.
template <int kCount>
HWY_INLINE void measure(const float* const* pixels, int64_t channels, Vector* energies) {
  HWY_UNROLL(6)
  for (int pixel = 0; pixel < kCount; ++pixel) {
    energies[pixel] = splat(0);
  }
  for (int64_t i = 0; i < channels; i += kLanes) {
    HWY_UNROLL(6)
    for (int pixel = 0; pixel < kCount; ++pixel) {
      const Vector value = load_up_to(pixels[pixel] + i, channels - i);
      energies[pixel] = hn::MulAdd(value, value, energies[pixel]);
    }
  }
}

template <int kSide>
HWY_FLATTEN bool is_safe(const float* const* pixels, int64_t channels, int64_t height,
                         int64_t width) {
  Vector energies[kSide][kSide];
  Vector total = splat(0);
  for (int row = 0; row < kSide; ++row) {
    measure<kSide>(pixels + row * kSide, channels, energies[row]);
    Vector of_row = energies[row][0];
    HWY_UNROLL(6)
    for (int column = 1; column < kSide; ++column) {
      of_row = hn::Add(of_row, energies[row][column]);
    }
    total = hn::Add(total, of_row);
  }
  const float least = sum_of_lanes(total) * kSmallestEnergyShare;
  if (!std::isfinite(least)) {
    return false;
  }

  for (int64_t top = 0; top < height; ++top) {
    Vector columns[kSide];
    for (int x = 0; x < kSide; ++x) {
      columns[x] = hn::Add(hn::Add(energies[top][x], energies[top + 1][x]), energies[top + 2][x]);
    }
    for (int64_t left = 0; left < width; ++left) {
      if (sum_of_lanes(hn::Add(hn::Add(columns[left], columns[left + 1]), columns[left + 2])) <
          least) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

bool is_safe_for_winograd(int64_t tile_size, const float* const* pixels, int64_t channels,
                          int64_t height, int64_t width) {
  return (tile_size == 2 ? is_safe<4> : is_safe<6>)(pixels, channels, height, width);
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

bool is_safe_for_winograd(int64_t tile_size, const float* const* pixels, int64_t channels,
                          int64_t height, int64_t width) {
  return MINI_INFER_DISPATCH(is_safe_for_winograd)(tile_size, pixels, channels, height, width);
}

}  // namespace mini_infer::cpu
#endif
