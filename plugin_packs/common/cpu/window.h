// From the fields of a convolution or a pooling to the shapes that the CPU kernels take.
#pragma once

#include "kernels/cpu/conv/convolution.h"
#include "plugin_packs/common/onnx/window.h"

namespace mini_infer::cpu {

// Batch, channels and three spatial axes.
inline constexpr int kMaxWindowedRank = 5;

inline Window to_kernel_window(const onnx_ops::Window<int64_t>& axes) {
  Window window;
  WindowAxis* const slots[] = {&window.depth, &window.height, &window.width};
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto& axis = axes[i];
    *slots[std::size(slots) - axes.size() + i] = {.input = axis.input,
                                                  .output = axis.output,
                                                  .kernel = axis.kernel,
                                                  .stride = axis.stride,
                                                  .dilation = axis.dilation,
                                                  .pad_begin = axis.pad_begin,
                                                  .pad_end = axis.pad_end};
  }
  return window;
}

// Before configure some dims may be unknown. Algorithms are then chosen for a typical size.
inline std::vector<int64_t> image_dims(const sdk::Tensor& image) {
  constexpr int64_t kTypicalSize = 32;
  std::vector<int64_t> dims = image.dims().to_vector();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] < 0) {
      dims[axis] = axis == 0 ? 1 : kTypicalSize;
    }
  }
  return dims;
}

inline ConvShape conv_shape(const onnx_ops::ConvParam& param, const std::vector<int64_t>& input,
                            const std::vector<int64_t>& weights) {
  return {.batch = input[0],
          .input_channels = weights[1] * param.group,
          .output_channels = weights[0],
          .groups = param.group,
          .window = to_kernel_window(onnx_ops::conv_window(param, input, weights))};
}

inline ConvShape conv_shape(const onnx_ops::ConvParam& param, const sdk::Tensor& image,
                            const sdk::Tensor& filters) {
  ConvShape shape = conv_shape(param, image_dims(image), filters.dims().to_vector());
  shape.planar_input = image.layout() == sdk::kLinear;
  return shape;
}

}  // namespace mini_infer::cpu
