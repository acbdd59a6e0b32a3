#include "kernels/cuda/products/own_kernels.h"
#include "kernels/cuda/products/streaming_gemm.cuh"
#include "kernels/cuda/products/streaming_tiling.cuh"

namespace mini_infer::cuda {
namespace {

using Tiling = streaming::Tiling<streaming::Problem>;

template <typename T, int kRows, int kColumns, int kDepth = kTileDepth>
Tiling tiling() {
  using Config = streaming::Config<T, kRows, kColumns, kDepth>;
  return Tiling::of<Config>(streaming::streaming_gemm_kernel<Config>);
}

void run(const Convolution& convolution, const Tiling& tiling, const ConvolutionBuffers& buffers,
         cudaStream_t stream) {
  const auto map_output = [&](const void* data) {
    return map_rows(data, {convolution.output_pixels(), convolution.output_channels},
                    {streaming::kWarpRows, kTileDepth});
  };
  const std::optional<Activation::Bounds> bounds = convolution.activation.bounds();
  tiling.run({.ring = tiling.ring(convolution, buffers.x, buffers.weights),
              .residual = map_output(convolution.has_residual ? buffers.residual : buffers.y),
              .y = map_output(buffers.y),
              .columns = to_index(convolution.output_channels),
              .has_residual = convolution.has_residual,
              .bounds = bounds.value_or(Activation::Bounds()),
              .activation = bounds ? Activation() : convolution.activation,
              .bias = buffers.bias},
             stream);
}

}  // namespace

OwnKernels streaming_gemm_kernels(const Convolution& convolution) {
  OwnKernels kernels;
  if (!is_16_bit_float(convolution.type) || convolution.output_channels % kChunkLength != 0) {
    return kernels;
  }

  dispatch_16_bit_float(convolution.type, [&]<typename T>(T) {
    const auto compiled = {tiling<T, 128, 128>(),    tiling<T, 128, 64>(),
                           tiling<T, 64, 128>(),     tiling<T, 64, 64>(),
                           tiling<T, 128, 64, 32>(), tiling<T, 128, 128, 16>()};
    for (const Tiling& each : streaming::tilings_for(convolution, compiled)) {
      kernels.push_back({each.name(), std::bind_front(run, convolution, each)});
    }
  });
  return kernels;
}

}  // namespace mini_infer::cuda
