#pragma once

#include <memory>

#include "kernels/cpu/conv/convolution.h"

namespace mini_infer::cpu {

std::unique_ptr<Convolution> make_direct_convolution(const ConvShape& shape, int32_t threads);
std::unique_ptr<Convolution> make_depthwise_convolution(const ConvShape& shape);
std::unique_ptr<Convolution> make_winograd_convolution(const ConvShape& shape, int64_t tile_size,
                                                       int32_t threads);

// The depthwise kernel computes runs of neighbouring pixels together, for the usual windows.
inline constexpr int64_t kMaxRunLines = 32;

inline bool suits_depthwise_runs(const Window& window) {
  const WindowAxis& width = window.width;
  const bool is_usual = ((width.kernel == 3 || width.kernel == 5) && width.stride <= 2) ||
                        (width.kernel == 7 && width.stride == 1);
  return is_usual && window.taps() <= kMaxRunLines * width.kernel;
}

// `zeros` has one for each channel.
void convolve_depthwise(const ConvShape& shape, const ConvOperands& operands, const float* zeros,
                        const Parallel& parallel);

}  // namespace mini_infer::cpu
