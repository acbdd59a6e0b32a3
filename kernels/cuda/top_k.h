#pragma once

#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// Each element is compared with every other, so the axis must be short.
constexpr int64_t kLongestTopKAxis = 1024;

// Sorted, with the earlier of equals first. A NaN is larger than every number. Floats only.
struct TopK {
  Type type = Type::kFloat32;
  AxisSplit shape{};
  int64_t k = 0;
  bool largest = true;
  const void* x = nullptr;
  void* values = nullptr;
  int64_t* indices = nullptr;  // optional
};

void top_k(const TopK& arguments, cudaStream_t stream);

}  // namespace mini_infer::cuda
