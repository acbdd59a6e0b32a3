#include <algorithm>

#include "kernels/cuda/integer/kernels.h"

namespace mini_infer::cuda {
namespace {

// The joined rows of a window have become one pixel.
IntegerLayer after_row_pass(const IntegerLayer& layer) {
  IntegerLayer product = layer;
  product.input_channels = layer.joined_lines() * layer.row_bytes();
  product.height = layer.joined_height();
  product.width = {.input = layer.width.output, .output = layer.width.output};
  return product;
}

IntegerKernels kernels_for(const IntegerLayer& layer) {
  const IntegerLayer product = layer.needs_row_pass() ? after_row_pass(layer) : layer;
  IntegerKernels kernels = streaming_integer_kernels(product);
  std::ranges::copy(general_integer_kernels(product), std::back_inserter(kernels));
  return kernels;
}

}  // namespace

std::vector<std::string> integer_tactics(const IntegerLayer& layer) {
  std::vector<std::string> names;
  std::ranges::transform(kernels_for(layer), std::back_inserter(names), &IntegerKernel::name);
  return names;
}

IntegerPlan plan_integer_layer(const IntegerLayer& layer, const std::string& tactic) {
  const IntegerKernels kernels = kernels_for(layer);
  const auto named = std::ranges::find(kernels, tactic, &IntegerKernel::name);
  const IntegerKernel& kernel = named != kernels.end() ? *named : kernels.front();

  return [layer, multiply = kernel.run](IntegerBuffers buffers, cudaStream_t stream) {
    if (layer.needs_row_pass()) {
      write_window_rows(layer, buffers, stream);
      buffers.x = buffers.workspace;
    }
    multiply(buffers, stream);
  };
}

}  // namespace mini_infer::cuda
