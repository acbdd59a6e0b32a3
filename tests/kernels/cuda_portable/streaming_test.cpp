#include <gtest/gtest.h>

#include "kernels/cuda/device/traits.h"
#include "kernels/cuda/integer/kernels.h"
#include "kernels/cuda/products/own_kernels.h"

namespace mini_infer::cuda {
namespace {

TEST(WithoutSm90a, TheEmptyStreamingKernelsAreNotOffered) {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0 ||
      device_attribute(cudaDevAttrComputeCapabilityMajor) < 9) {
    GTEST_SKIP() << "no NVIDIA GPU from Hopper on";
  }

  const Convolution convolution{
      .type = Type::kFloat16, .batch = 4096, .input_channels = 256, .output_channels = 256};
  EXPECT_TRUE(streaming_gemm_kernels(convolution).empty());
  EXPECT_FALSE(split_gemm_kernels(convolution).empty());

  IntegerLayer layer{.batch = 4096, .input_channels = 256, .output_channels = 256};
  layer.output.emplace();
  EXPECT_TRUE(streaming_integer_kernels(layer).empty());
}

}  // namespace
}  // namespace mini_infer::cuda
