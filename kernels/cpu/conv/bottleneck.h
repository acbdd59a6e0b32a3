// A depthwise convolution between pointwise ones, either of which may be absent. The wide images
// between them are made a few lines at a time, and never leave the cache.
#pragma once

#include <vector>

#include "kernels/cpu/conv/convolution.h"

namespace mini_infer::cpu {

// Weights are packed for ConvAlgorithm::kDirect and kDepthwise.
struct BottleneckLayer {
  const float* packed_weights = nullptr;
  Epilogue epilogue;
};

struct BottleneckOperands {
  const float* input = nullptr;
  BottleneckLayer expansion;
  BottleneckLayer depthwise;
  BottleneckLayer projection;  // Only this may have a residual, which is not the output.
  float* output = nullptr;
  float* workspace = nullptr;
};

// Of two-dimensional images.
struct BottleneckShape {
  ConvShape depthwise;
  int64_t input_channels = 0;   // 0: no expansion
  int64_t output_channels = 0;  // 0: no projection
};

class Bottleneck {
 public:
  Bottleneck(const BottleneckShape& shape, int32_t threads);

  int64_t workspace_size() const { return (is_shared_ ? 1 : threads_) * scratch_size(); }
  void run(const BottleneckOperands& operands, const Parallel& parallel) const;

 private:
  class Worker;

  int64_t input_line_size() const;
  int64_t output_line_size() const;
  int64_t expanded_size() const;
  int64_t scratch_size() const;

  BottleneckShape shape_;
  int32_t threads_;
  int64_t band_lines_;  // of the output
  int64_t parts_per_image_ = 1;

  // The threads share each layer of a small image, since parts would repeat too many lines.
  bool is_shared_ = false;

  std::vector<float> zeros_;
};

}  // namespace mini_infer::cpu
