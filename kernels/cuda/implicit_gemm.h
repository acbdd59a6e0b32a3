#pragma once

#include <string>
#include <vector>

#include "kernels/cuda/convolution.h"

// A convolution of 16-bit floats as one matrix product on the tensor cores, output pixels by output
// channels. It is made for latency, where the libraries are weak: it fetches its weights while the
// previous kernel runs, and spreads a small product over the device by splitting its depth among
// the blocks of a cluster.
namespace mini_infer::cuda {

struct Tiling {
  int rows;
  int columns;
  int splits;

  std::string name() const {
    return "gemm_" + std::to_string(rows) + "x" + std::to_string(columns) + "_split" +
           std::to_string(splits);
  }
};

// The tilings that suit the convolution on the current device, the most promising first. There are
// none for fp32, for groups, or unless the output channels are a multiple of 8.
std::vector<Tiling> implicit_gemm_tilings(const Convolution& convolution);

// Whether so little arithmetic is needed that latency decides, and this is the way to choose.
bool is_latency_bound(const Convolution& convolution);

void implicit_gemm(const Convolution& convolution, const Tiling& tiling,
                   const ConvolutionBuffers& buffers, cudaStream_t stream);

}  // namespace mini_infer::cuda
