#pragma once

#include <cuda.h>

#include "kernels/cuda/products/convolution.h"

// Descriptions of dense tensors of 16-bit elements for Hopper's copy engine. A box's rows are 64
// elements long, and are swizzled in shared memory as the tensor cores expect.
namespace mini_infer::cuda {

// A box is `rows` of the outermost axis, one place of any middle axis, and a part of the last.
CUtensorMap map_rows(const void* data, const Shape& shape, int rows);

// A box is one tap of `rows` consecutive windows over the convolution's input.
CUtensorMap map_windows(const void* data, const Convolution& convolution, int rows);

bool can_map_windows(const Convolution& convolution);

}  // namespace mini_infer::cuda
