#pragma once

#include "kernels/cuda/types.h"

// Floats only; statistics are kept in fp32.
namespace mini_infer::cuda {

void softmax(Type type, const AxisSplit& shape, bool logarithm, const void* x, void* y,
             cudaStream_t stream);

// Normalises each row of x + residual.
struct LayerNormArguments {
  Type type;
  int64_t rows;
  int64_t length;
  float epsilon;
  bool subtract_mean = true;  // false gives RMSNorm
  const void* x = nullptr;
  const void* residual = nullptr;  // optional
  const void* scale = nullptr;
  const void* bias = nullptr;  // optional
  void* y = nullptr;
  void* sum = nullptr;  // optional: x + residual
};

void layer_norm(const LayerNormArguments& arguments, cudaStream_t stream);

// Normalises each group of channels of each image, in [batch, group, channel, pixel].
struct GroupNormArguments {
  Type type;
  int64_t batch;
  int64_t groups;
  int64_t group_channels;
  int64_t pixels;
  float epsilon;
  const void* x;
  const void* scale;  // one value a channel, as is the bias
  const void* bias;
  void* y;
};

void group_norm(const GroupNormArguments& arguments, cudaStream_t stream);

// One value a channel.
struct BatchNormParameters {
  const float* scale;
  const float* bias;
  const float* mean;
  const float* variance;
  float epsilon;
};

// The channels are the middle axis, so `inner` is 1 for channels-last.
void batch_norm(Type type, const AxisSplit& shape, const BatchNormParameters& parameters,
                const void* x, void* y, cudaStream_t stream);

}  // namespace mini_infer::cuda
