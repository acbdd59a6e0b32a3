#include "kernels/cpu/detection/deformable_attention.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/detection/deformable_attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

// The pixels that one head of one query reads.
struct Taps {
  std::vector<int64_t> pixels;
  std::vector<float> weights;
  int64_t count = 0;

  // What the pixels outside a map add. They are zeros, so it is zero too, unless a weight is NaN.
  float outside = 0;

  HWY_INLINE void add_point(const DeformableAttention::Level& level, const float* location,
                            float weight) {
    const auto width = static_cast<float>(level.width);
    const auto height = static_cast<float>(level.height);
    const float x = location[0] * width - 0.5F;
    const float y = location[1] * height - 0.5F;
    const float left = std::floor(x);
    const float top = std::floor(y);

    for (const float down : {0.0F, 1.0F}) {
      const float row = top + down;
      const float row_weight = weight * (down == 0 ? 1 - (y - top) : y - top);

      for (const float across : {0.0F, 1.0F}) {
        const float column = left + across;
        const float share = row_weight * (across == 0 ? 1 - (x - left) : x - left);
        if (row >= 0 && row < height && column >= 0 && column < width) {
          pixels[count] = level.first_pixel + static_cast<int64_t>(row) * level.width +
                          static_cast<int64_t>(column);
          weights[count++] = share;
        } else {
          outside += share * 0;
        }
      }
    }
  }
};

// Each range of [batch, queries, heads] is one call.
void attend_rows(const DeformableAttention& work, int64_t first, int64_t last) {
  const int64_t points = std::ssize(work.levels) * work.points;
  const int64_t pixel_size = work.heads * work.head_size;
  Taps taps{std::vector<int64_t>(4 * points), std::vector<float>(4 * points)};

  for (int64_t row = first; row < last; ++row) {
    taps.count = 0;
    taps.outside = 0;
    int64_t point = row * points;
    for (const DeformableAttention::Level& level : work.levels) {
      for (const int64_t end = point + work.points; point < end; ++point) {
        taps.add_point(level, work.locations + 2 * point, work.weights[point]);
      }
    }

    const int64_t item = row / (work.queries * work.heads);
    const int64_t head = item * work.pixels * pixel_size + row % work.heads * work.head_size;
    for (int64_t lane = 0; lane < work.head_size; lane += kLanes) {
      const auto add_tap = [&](int64_t tap, Vector sum) HWY_ATTR {
        const float* pixel = work.values + head + taps.pixels[tap] * pixel_size + lane;
        return hn::MulAdd(splat(taps.weights[tap]), load_up_to(pixel, work.head_size - lane), sum);
      };

      // Two sums, so that each addition need not wait for the last.
      Vector even = splat(taps.outside);
      Vector odd = taps.count % 2 == 1 ? add_tap(taps.count - 1, splat(0)) : splat(0);
      for (int64_t tap = 0; tap + 1 < taps.count; tap += 2) {
        even = add_tap(tap, even);
        odd = add_tap(tap + 1, odd);
      }
      store_up_to(hn::Add(even, odd), work.output + row * work.head_size + lane,
                  work.head_size - lane);
    }
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

void attend(const DeformableAttention& work, const Parallel& parallel) {
  constexpr int64_t kRowsWorthAThread = 64;
  parallel.for_ranges(
      work.batch * work.queries * work.heads, kRowsWorthAThread,
      [&](int64_t first, int64_t last) { MINI_INFER_DISPATCH(attend_rows)(work, first, last); });
}

}  // namespace mini_infer::cpu
#endif
