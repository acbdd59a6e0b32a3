#pragma once

#include <cstdint>

namespace mini_infer::cpu {

struct Activation {
  enum class Kind {
    kNone,
    kRelu,
    kClip,       // to [alpha, beta]
    kLeakyRelu,  // alpha is the slope below zero
    kSigmoid,
    kTanh,
    kSilu,
    kHardSigmoid,  // alpha * x + beta, clipped to [0, 1]
    kHardSwish,
    kGelu,
    kGeluTanh,
  };

  Kind kind = Kind::kNone;
  float alpha = 0;
  float beta = 0;
};

// Applies the activation in place to `rows` runs of `columns` floats, `stride` floats apart.
void activate(const Activation& activation, float* data, int64_t rows, int64_t columns,
              int64_t stride);

}  // namespace mini_infer::cpu
