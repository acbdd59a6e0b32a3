#pragma once

#include "kernels/cuda/types.h"

namespace mini_infer::cuda {

// The last two are for floats only.
enum class Reduction {
  kSum,
  kMean,
  kMax,
  kMin,
  kProduct,
  kSumOfSquares,
  kL1,
  kL2,
  kLogSum,
  kLogSumExp
};

// Reduces the marked axes of a dense tensor of floats (in fp32), int32 or int64.
void reduce(Reduction reduction, Type type, const Shape& shape, const std::vector<bool>& reduced,
            const void* x, void* y, cudaStream_t stream);

}  // namespace mini_infer::cuda
