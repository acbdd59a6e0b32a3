// Matrix products inside other operators.
#pragma once

#include <utility>

#include "kernels/cpu/matmul.h"
#include "plugin_packs/common/cpu/plugin.h"

namespace mini_infer::cpu_packs {

using cpu::MatmulShape;

// output += a * b. Only float32 needs the workspace, and can have a packed b.
template <class T>
void add_product(const Call& call, const MatmulShape& shape, const T* a, const T* b, T* output,
                 void* workspace) {
  if constexpr (std::is_same_v<T, float>) {
    cpu::matmul(shape, {a, b, output, {.residual = output}, static_cast<float*>(workspace)},
                parallel_of(call));
  } else {
    cpu::add_plain_matmul(shape, a, b, output, parallel_of(call));
  }
}

// Lays several arrays out in a plugin's workspace.
class WorkspacePlan {
 public:
  // Returns the array's offset.
  int64_t add(int64_t bytes) {
    constexpr int64_t kAlignment = 64;
    return std::exchange(bytes_, bytes_ + ceil_divide(bytes, kAlignment) * kAlignment);
  }

  int64_t add(const Call& call, const MatmulShape& shape) {
    return add(shape.workspace_size(call.thread_count()) * static_cast<int64_t>(sizeof(float)));
  }

  void reserve(const Setup& setup) const { setup.reserve_workspace(bytes_); }

 private:
  int64_t bytes_ = 0;
};

template <class T = void>
T* workspace_at(const Call& call, int64_t offset) {
  return static_cast<T*>(advance(call.workspace(), offset));
}

}  // namespace mini_infer::cpu_packs
