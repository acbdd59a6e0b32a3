// Batch, instance and group normalisation of images in either layout, with an activation.
#pragma once

#include "kernels/cpu/activation.h"
#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

// output = activation((input - mean) / sqrt(variance + epsilon) * scale + bias)
struct ChannelNormShape {
  int64_t batch = 1;
  int64_t channels = 1;
  int64_t pixels = 1;
  bool is_planar = false;

  // Each group of channels of each image has its own mean and variance. With no groups, nothing is
  // measured: the input is only scaled and shifted.
  int64_t groups = 0;
  float epsilon = 0;

  // In floats.
  int64_t workspace_size() const;
};

struct ChannelNormOperands {
  const float* input = nullptr;
  const float* scale = nullptr;  // one for each channel
  const float* bias = nullptr;   // likewise
  Activation activation;
  float* output = nullptr;  // may be the input
  float* workspace = nullptr;
};

void normalize_channels(const ChannelNormShape& shape, const ChannelNormOperands& operands,
                        const Parallel& parallel);

}  // namespace mini_infer::cpu
