// Several arrays in one workspace.
#pragma once

#include <utility>

#include "kernels/cpu/matmul.h"
#include "plugin_packs/common/cpu/plugin.h"

namespace mini_infer::cpu_packs {

class WorkspacePlan {
 public:
  // Returns the array's offset.
  int64_t add(int64_t bytes) {
    constexpr int64_t kAlignment = 64;
    return std::exchange(bytes_, bytes_ + ceil_divide(bytes, kAlignment) * kAlignment);
  }

  int64_t add(const Call& call, const cpu::MatmulShape& shape) {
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
