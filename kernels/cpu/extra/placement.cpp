#include "kernels/cpu/extra/placement.h"

#include "kernels/cpu/basic/scalar_type.h"

namespace mini_infer::cpu {

void mark_indices(const AxisView& view, const int64_t* indices, bool from_end, const void* on,
                  int64_t element_bytes, void* output) {
  with_size(element_bytes, [&]<typename T>(T) {
    const T mark = *static_cast<const T*>(on);
    for (int64_t outer = 0; outer < view.outer; ++outer) {
      T* block = static_cast<T*>(output) + outer * view.length * view.inner;
      for (int64_t i = 0; i < view.inner; ++i, ++indices) {
        const int64_t index = *indices + (*indices < 0 && from_end ? view.length : 0);
        if (0 <= index && index < view.length) {
          block[index * view.inner + i] = mark;
        }
      }
    }
  });
}

template <typename T>
std::optional<int64_t> unpool(const T* values, const int64_t* indices, int64_t count, T* output,
                              int64_t output_size) {
  for (int64_t i = 0; i < count; ++i) {
    if (indices[i] < 0 || indices[i] >= output_size) {
      return indices[i];
    }
    output[indices[i]] = values[i];
  }
  return std::nullopt;
}

template std::optional<int64_t> unpool(const float*, const int64_t*, int64_t, float*, int64_t);
template std::optional<int64_t> unpool(const double*, const int64_t*, int64_t, double*, int64_t);

}  // namespace mini_infer::cpu
