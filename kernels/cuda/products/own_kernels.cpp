#include "kernels/cuda/products/own_kernels.h"

namespace mini_infer::cuda {
namespace {

bool is_tiny(const Convolution& convolution) {
  constexpr int64_t kMostMultiplications = 10'000'000;
  return !convolution.is_depthwise() && convolution.multiplications() <= kMostMultiplications;
}

bool tiles_exactly(const WindowAxis& axis) {
  return axis.size == axis.stride && axis.dilation == 1 && axis.pad_begin == 0 &&
         axis.input == axis.output * axis.size;
}

// Where windows tile the image, as a vision transformer's patches do, a window's row is one wide
// pixel and a band of windows is one image. No byte moves, and the tensor cores get long rows.
Convolution with_wide_pixels(Convolution convolution) {
  WindowAxis& height = convolution.height;
  WindowAxis& width = convolution.width;
  if (convolution.groups == 1 && !convolution.is_depthwise() && tiles_exactly(height) &&
      tiles_exactly(width)) {
    convolution.batch *= height.output;
    convolution.input_channels *= width.size;
    height = {.input = height.size, .output = 1, .size = height.size};
    width = {.input = width.output, .output = width.output};
  }
  return convolution;
}

OwnKernels gemm_kernels(const Convolution& convolution) {
  const Convolution wide = with_wide_pixels(convolution);
  OwnKernels split = split_gemm_kernels(wide);
  OwnKernels streaming = streaming_gemm_kernels(wide);

  OwnKernels& first = is_latency_bound(wide) ? split : streaming;
  const OwnKernels& second = is_latency_bound(wide) ? streaming : split;
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

bool is_latency_bound(const Convolution& convolution) {
  constexpr int64_t kMostMultiplications = 500'000'000;
  constexpr int64_t kMostOutputs = 1'500'000;
  return convolution.multiplications() <= kMostMultiplications &&
         convolution.output_pixels() * convolution.output_channels <= kMostOutputs;
}

OwnKernels own_kernels(const Convolution& convolution) {
  if (convolution.is_volume()) {
    return convolution.is_depthwise() ? depthwise_kernels(convolution)
           : is_tiny(convolution)     ? OwnKernels{direct_kernel(convolution)}
                                      : OwnKernels{};
  }
  OwnKernels kernels = stem_kernels(convolution);
  if (convolution.input_is_planar) {
    return kernels;
  }
  for (const OwnKernels& family : {depthwise_kernels(convolution), gemm_kernels(convolution)}) {
    kernels.insert(kernels.end(), family.begin(), family.end());
  }
  if (is_tiny(convolution)) {
    kernels.push_back(direct_kernel(convolution));
  }
  return kernels;
}

std::optional<OwnKernel> likeliest_own_kernel(const Convolution& convolution) {
  const OwnKernels kernels = own_kernels(convolution);
  if (kernels.empty()) {
    return std::nullopt;
  }
  const bool only_splits = kernels.front().name.starts_with("split");
  return only_splits && !is_latency_bound(convolution) ? std::nullopt
                                                       : std::optional(kernels.front());
}

}  // namespace mini_infer::cuda
