#pragma once

#include "plugin_packs/common/cuda/tensors.h"

namespace mini_infer::cuda_packs {

// Divides a step's workspace into parts, each aligned as the libraries want.
class WorkspaceLayout {
 public:
  struct Part {
    size_t offset = 0;

    void* in(const Call& call) const { return call.workspace<char>() + offset; }
  };

  Part add(size_t bytes) {
    constexpr size_t kAlignment = 256;
    const Part part{bytes_};
    bytes_ += (bytes + kAlignment - 1) / kAlignment * kAlignment;
    return part;
  }

  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

// The tensor-core kernels are chosen before any address is known.
inline void require_aligned(std::initializer_list<const void*> pointers) {
  for (const void* pointer : pointers) {
    require(cuda::is_aligned(pointer), "a tensor on the GPU is not aligned to 16 bytes");
  }
}

}  // namespace mini_infer::cuda_packs
