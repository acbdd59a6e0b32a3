#pragma once

#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// Sorted, with the earlier of equals first. A NaN is larger than every number.
struct TopK {
  Type type = Type::kFloat32;
  AxisSplit shape{};
  int64_t k = 0;
  bool largest = true;
  const void* x = nullptr;
  void* values = nullptr;      // optional
  int64_t* indices = nullptr;  // optional
  void* workspace = nullptr;
};

size_t workspace_bytes(const TopK& top);

void top_k(const TopK& top, cudaStream_t stream);

}  // namespace mini_infer::cuda
