#pragma once

#include "kernels/cuda/convolution.h"

namespace mini_infer::cuda {

// Whether the direct kernel is likely to be the fast way: for depthwise and for tiny convolutions.
inline bool suits_direct_convolution(const Convolution& convolution) {
  constexpr int64_t kMostMultiplications = 10'000'000;
  return convolution.is_depthwise() || convolution.multiplications() <= kMostMultiplications;
}

// Takes any convolution.
void direct_convolution(const Convolution& convolution, const ConvolutionBuffers& buffers,
                        cudaStream_t stream);

}  // namespace mini_infer::cuda
