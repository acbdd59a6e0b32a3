#include "kernels/cpu/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/activation.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

void activate(const Activation& activation, float* data, int64_t rows, int64_t columns,
              int64_t stride) {
  with_activation(activation, [=](auto function) HWY_ATTR {
    for (int64_t row = 0; row < rows; ++row) {
      float* values = data + row * stride;
      int64_t i = 0;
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
