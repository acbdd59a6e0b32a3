#pragma once

#include "kernels/cuda/types.h"
#include "kernels/cuda/window.h"

namespace mini_infer::cuda {

// The second half of a transposed convolution. Each input pixel has been multiplied by every tap,
// giving [pixel, group, tap, channel of the group]; this adds what falls on each output pixel.
struct OverlapAdd {
  Type type;
  int64_t batch;
  int64_t channels;
  int64_t groups;
  WindowAxis height;
  WindowAxis width;
  WindowAxis depth;
};

// The bias may be null. y is channels-last.
void overlap_add(const OverlapAdd& shape, const void* products, const void* bias, void* y,
                 cudaStream_t stream);

}  // namespace mini_infer::cuda
