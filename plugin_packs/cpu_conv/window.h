#pragma once

#include "kernels/cpu/window.h"
#include "plugin_packs/onnx_ops/window.h"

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

}  // namespace mini_infer::cpu
