#pragma once

#include "kernels/cpu/activation.h"
#include "kernels/cpu/narrow/quantization.h"

namespace mini_infer::cpu {

// output = activation(round(sum + bias) + residual)
struct NarrowEpilogue {
  const float* bias = nullptr;
  // A model that stores the layer's result in bytes before it adds the residual rounds it there.
  std::optional<Quantization> rounding;
  NarrowInput residual;  // optional, laid out like the output, and maybe in its place
  Activation activation;
  NarrowOutput output;
};

// A block of the output, as a micro-kernel left it. Each row has room for whole vectors.
struct Sums {
  float* data = nullptr;
  int64_t stride = 0;
  Range rows;
  Range columns;
  int64_t output_stride = 0;

  // Sums of integers have the weights' scales and sums. The real sum is then
  // (sum - input_zero_point * weight_sums[column]) * input_scale * weight_scales[column].
  // That of floats is sum * input_scale.
  const float* weight_scales = nullptr;
  const int32_t* weight_sums = nullptr;
  float input_scale = 1;
  int32_t input_zero_point = 0;
};

// Overwrites the sums on its way.
void finish_sums(const Sums& sums, const NarrowEpilogue& epilogue);

}  // namespace mini_infer::cpu
