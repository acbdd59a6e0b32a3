#pragma once

#include <functional>
#include <optional>

#include "kernels/cuda/products/convolution.h"

// Our kernels for convolutions and linear layers. Each family lists those of its kernels that suit
// a convolution on the current device, the most promising first.
namespace mini_infer::cuda {

struct OwnKernel {
  std::string name;
  std::function<void(const ConvolutionBuffers&, cudaStream_t)> run;
};

using OwnKernels = std::vector<OwnKernel>;

// Tensor cores, made for latency: the depth of a small product is split among the blocks of a
// cluster. For 16-bit floats, and groups whose output channels are multiples of 8.
OwnKernels split_gemm_kernels(const Convolution& convolution);

// Hopper's tensor cores, made for throughput: the copy engine streams tiles through one block on
// each multiprocessor. For one group, whose input channels, too, are a multiple of 8.
OwnKernels streaming_gemm_kernels(const Convolution& convolution);

// Tensor cores, for a network's first layer: images of at most four channels.
OwnKernels stem_kernels(const Convolution& convolution);

OwnKernels depthwise_kernels(const Convolution& convolution);

// Takes any convolution, but is fast only for a tiny one.
OwnKernel direct_kernel(const Convolution& convolution);

// Computes again, directly, each output that is NaN. The residual must not be y.
void recompute_nans(const Convolution& convolution, const ConvolutionBuffers& buffers,
                    cudaStream_t stream);

// Of all families, those that are worth timing.
OwnKernels own_kernels(const Convolution& convolution);

// The one to use without timing, unless a library is likely to do better.
std::optional<OwnKernel> likeliest_own_kernel(const Convolution& convolution);

// Whether so little arithmetic is needed that latency decides.
bool is_latency_bound(const Convolution& convolution);

}  // namespace mini_infer::cuda
