#pragma once

#include <cuda.h>

#include "kernels/cuda/products/convolution.h"

// Descriptions of dense tensors of 16-bit elements for Hopper's copy engine. A box's rows are
// swizzled in shared memory as the tensor cores expect.
namespace mini_infer::cuda {

struct Box {
  int rows;
  int length;  // 16, 32 or 64
};

// A box is rows of the outermost axis, one place of any middle axis, and a part of the last.
CUtensorMap map_rows(const void* data, const Shape& shape, const Box& box);

// A box is one tap of consecutive windows over the convolution's input.
CUtensorMap map_windows(const void* data, const Convolution& convolution, const Box& box);

bool can_map_windows(const Convolution& convolution);

}  // namespace mini_infer::cuda
