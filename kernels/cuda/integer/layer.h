// Convolutions and linear layers on the 8-bit tensor cores. A linear layer is a convolution of
// one-pixel images.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "kernels/cuda/activation.h"
#include "kernels/cuda/types.h"
#include "kernels/cuda/window.h"

namespace mini_infer::cuda {

// A byte q stands for (q - zero_point) * scale.
struct Quantization {
  float scale = 1;
  int32_t zero_point = 0;
  bool is_signed = false;
};

// y = activation(round(convolve(x, weights) + bias) + residual), in one group. Images are
// channels-last. The residual and y are bytes if they have a quantization, and otherwise fp32.
struct IntegerLayer {
  // A deeper product could overflow its 32-bit sums.
  static constexpr int64_t kMostDepth = 32768;

  int64_t batch = 1;
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  WindowAxis height;
  WindowAxis width;
  bool input_is_signed = false;
  bool input_is_planar = false;     // Only where it needs_row_pass.
  bool input_zero_is_zero = false;  // Its zero point is known to be 0.
  bool has_residual = false;
  Activation activation;
  std::optional<Quantization> rounding;
  std::optional<Quantization> residual;
  std::optional<Quantization> output;

  // The tensor cores read aligned chunks. Where a pixel is not made of whole ones, a first pass
  // writes out each row of each window, padded to row_bytes.
  bool needs_row_pass() const { return input_channels % kVectorBytes != 0; }

  int64_t row_bytes() const {
    return ceil_div(width.size * input_channels, kVectorBytes) * kVectorBytes;
  }

  // That pass also joins the lines of one vertical stride, which makes for fewer and longer reads.
  int joined_lines() const { return needs_row_pass() && height.dilation == 1 ? height.stride : 1; }

  // The vertical axis as the tensor cores see it. After the pass, it includes the padding.
  WindowAxis joined_height() const {
    if (!needs_row_pass()) {
      return height;
    }
    const int size = ceil_div(height.size, joined_lines());
    const int stride = height.stride / joined_lines();
    const int input = (height.output - 1) * stride + (size - 1) * height.dilation + 1;
    return {input, height.output, size, stride, height.dilation};
  }

  int64_t filter_bytes() const { return joined_height().size * joined_lines() * row_bytes(); }
  int64_t output_pixels() const { return batch * height.output * width.output; }

  size_t workspace_bytes() const {
    return needs_row_pass()
               ? batch * joined_height().input * joined_lines() * width.output * row_bytes()
               : 0;
  }
};

// In host memory.
struct IntegerWeights {
  const void* bytes = nullptr;  // [filter][channel][tap], or with filters_last [channel][filter]
  bool filters_last = false;
  bool is_signed = true;      // The zero point is 0 if so, and 128 if not.
  std::vector<float> scales;  // One, or one for each filter.
};

// The packed weights are every filter's scale, every filter's sum, and then the filters, in an
// order that leaves each lane with neighbouring channels.
struct IntegerPacking {
  static constexpr int kGroupFilters = 64;
  static constexpr int kLaneFilters = kGroupFilters / 4;

  explicit IntegerPacking(const IntegerLayer& layer)
      : filters(ceil_div(layer.output_channels, kGroupFilters) * kGroupFilters),
        sums_offset(filters * sizeof(float)),
        filters_offset(sums_offset + filters * sizeof(int32_t)),
        bytes(filters_offset + filters * layer.filter_bytes()) {}

  int64_t filters;
  size_t sums_offset;
  size_t filters_offset;
  size_t bytes;
};

void pack_integer_weights(const IntegerLayer& layer, const IntegerWeights& weights,
                          std::byte* packed);

// All in device memory, and aligned to 16 bytes.
struct IntegerBuffers {
  const void* x = nullptr;
  const float* x_scale = nullptr;
  const void* x_zero_point = nullptr;  // optional
  const std::byte* packed_weights = nullptr;
  const float* bias = nullptr;     // optional
  const void* residual = nullptr;  // optional
  void* y = nullptr;
  void* workspace = nullptr;
};

// The stable names of the tilings, the most promising first.
std::vector<std::string> integer_tactics(const IntegerLayer& layer);

using IntegerPlan = std::function<void(const IntegerBuffers&, cudaStream_t)>;

// Without a tactic, or with one that does not suit these shapes, heuristics choose.
IntegerPlan plan_integer_layer(const IntegerLayer& layer, const std::string& tactic);

}  // namespace mini_infer::cuda
