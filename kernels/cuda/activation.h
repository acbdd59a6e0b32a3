#pragma once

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
};

}  // namespace mini_infer::cuda
