#pragma once

#include <cmath>
#include <optional>

namespace mini_infer::cuda {

// The functions that a convolution or a matrix product can apply before it stores its result.
struct Activation {
  enum Kind {
    kNone,
    kRelu,
    kClip,         // to [alpha, beta]
    kLeakyRelu,    // alpha is the negative slope
    kHardSigmoid,  // alpha * x + beta, clipped to [0, 1]
    kHardSwish,
    kSigmoid,
    kSilu,
    kTanh,
    kGelu,
    kGeluTanh,
  };

  Kind kind = kNone;
  float alpha = 0;
  float beta = 0;

  struct Bounds {
    float lowest = -INFINITY;
    float highest = INFINITY;
  };

  // If clipping to them is all that it does.
  std::optional<Bounds> bounds() const {
    switch (kind) {
      case kNone:
        return Bounds{};
      case kRelu:
        return Bounds{.lowest = 0};
      case kClip:
        return Bounds{alpha, beta};
      default:
        return std::nullopt;
    }
  }
};

}  // namespace mini_infer::cuda
