#include "kernels/cpu/activation.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/activation.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

constexpr int kTogether = kPanelVectors;

void activate(const Activation& activation, float* data, int64_t rows, int64_t columns,
              int64_t stride) {
  if (stride == columns) {
    columns *= std::exchange(rows, 1);
  }
  with_activation(activation, [=](auto function) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      float* values = data + row * stride;
      int64_t i = 0;
      // Several at once, or each would wait on its own long chain of results.
      for (; i + kTogether * kLanes <= columns; i += kTogether * kLanes) {
        Vector results[kTogether];
        HWY_UNROLL(4)
        for (int v = 0; v < kTogether; ++v) {
          results[v] = function(load(values + i + v * kLanes));
        }
        HWY_UNROLL(4)
        for (int v = 0; v < kTogether; ++v) {
          store(results[v], values + i + v * kLanes);
        }
      }
      for (; i + kLanes <= columns; i += kLanes) {
        store(function(load(values + i)), values + i);
      }
      if (i < columns) {
        store_first(function(load_first(values + i, columns - i)), values + i, columns - i);
      }
    }
  });
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {

void activate(const Activation& activation, float* data, int64_t rows, int64_t columns,
              int64_t stride) {
  MINI_INFER_DISPATCH(activate)(activation, data, rows, columns, stride);
}

}  // namespace mini_infer::cpu
#endif
