#pragma once

#include <cstdint>
#include <limits>

#include "kernels/cpu/activation.h"

namespace mini_infer::cpu {

// What a kernel does to its sums as it stores them: activation(sum + bias + residual).
struct Epilogue {
  const float* bias = nullptr;      // one for each column or channel
  const float* residual = nullptr;  // laid out like the output, and may be the output itself
  Activation activation;
};

struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
};

// Kernels apply Relu and Clip in registers. Other activations would crowd the registers and
// multiply the code, so they run in a second pass while the results are still in the cache.
struct SplitActivation {
  explicit SplitActivation(const Activation& activation) {
    if (activation.kind == Activation::Kind::kRelu) {
      bounds.low = 0;
    } else if (activation.kind == Activation::Kind::kClip) {
      bounds = {activation.alpha, activation.beta};
    } else {
      second_pass = activation;
    }
  }

  void finish(float* data, int64_t rows, int64_t columns, int64_t stride) const {
    if (second_pass.kind != Activation::Kind::kNone) {
      activate(second_pass, data, rows, columns, stride);
    }
  }

  Bounds bounds;
  Activation second_pass;
};

}  // namespace mini_infer::cpu
