#pragma once

#include "kernels/cuda/types.h"
#include "kernels/cuda/window.h"

namespace mini_infer::cuda {

enum class PoolKind { kMax, kAverage, kAverageWithPadding };

struct Pooling {
  PoolKind kind;
  Type type;
  bool channels_last;
  int64_t batch;
  int64_t channels;
  WindowAxis height;
  WindowAxis width;
  WindowAxis depth;
};

void pool(const Pooling& pooling, const void* x, void* y, cudaStream_t stream);

}  // namespace mini_infer::cuda
