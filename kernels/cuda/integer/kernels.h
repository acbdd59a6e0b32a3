// The families of kernels for integer layers. Each lists those that suit a layer on the current
// device, the most promising first.
#pragma once

#include <functional>

#include "kernels/cuda/integer/layer.h"

namespace mini_infer::cuda {

struct IntegerKernel {
  std::string name;
  std::function<void(const IntegerBuffers&, cudaStream_t)> run;
};

using IntegerKernels = std::vector<IntegerKernel>;

// These two take layers that need no row pass.
IntegerKernels general_integer_kernels(const IntegerLayer& layer);

// Hopper's copy engine streams the tiles, and can pad only with zero bytes. For layers from bytes
// to bytes that clip at most, with output channels in multiples of 16.
IntegerKernels streaming_integer_kernels(const IntegerLayer& layer);

// The row pass, from x to the workspace.
void write_window_rows(const IntegerLayer& layer, const IntegerBuffers& buffers,
                       cudaStream_t stream);

}  // namespace mini_infer::cuda
