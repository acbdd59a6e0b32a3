#pragma once

#include "kernels/cuda/activation.h"
#include "kernels/cuda/device/numeric.cuh"

namespace mini_infer::cuda {

template <typename T, int N, typename Function>
__device__ void transform(Vector<T, N>& values, Function function) {
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    values[lane] = function(values[lane]);
  }
}

__device__ inline float clip(float x, float low, float high) {
  return minimum(maximum(x, low), high);
}

__device__ inline float sigmoid(float x) {
  return __fdividef(1.0F, 1.0F + __expf(-x));
}

template <int N>
__device__ void activate(const Activation& activation, Vector<float, N>& values) {
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.kind) {
    case Activation::kNone:
      return;
    case Activation::kRelu:
      return transform(values, [](float x) { return x < 0 ? 0.0F : x; });
    case Activation::kClip:
      return transform(values, [=](float x) { return clip(x, alpha, beta); });
    case Activation::kLeakyRelu:
      return transform(values, [=](float x) { return x < 0 ? alpha * x : x; });
    case Activation::kHardSigmoid:
      return transform(values, [=](float x) { return clip(alpha * x + beta, 0, 1); });
    case Activation::kHardSwish:
      return transform(values, [](float x) { return x * __saturatef(x * (1.0F / 6) + 0.5F); });
    case Activation::kSigmoid:
      return transform(values, [](float x) { return sigmoid(x); });
    case Activation::kSilu:
      return transform(values, [](float x) { return x * sigmoid(x); });
    case Activation::kTanh:
      return transform(values, [](float x) { return tanhf(x); });
    case Activation::kGelu:
      return transform(values, [](float x) { return 0.5F * x * (1 + erff(x * 0.70710678F)); });
    case Activation::kGeluTanh:
      // (1 + tanh(u)) / 2 is sigmoid(2u).
      return transform(
          values, [](float x) { return x * sigmoid(1.59576912F * (x + 0.044715F * x * x * x)); });
  }
}

}  // namespace mini_infer::cuda
