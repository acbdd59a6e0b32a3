// FusedLinear(X [..., K], W, bias [N]?, residual [..., N]?) -> Y [..., N]
//
//   Y = activation(X * W + bias + residual)
//
// It is made from a MatMul or a Gemm. W and the bias are always constants.
#pragma once

#include "plugin_packs/common/fusion/epilogue.h"

namespace mini_infer::fusion {

inline constexpr const char* kFusedLinear = "FusedLinear";

struct FusedLinearParam {
  bool transposed = false;  // W is [N, K] rather than [K, N].
  ActivationParam activation;

  void fields(sdk::Fields& field) {
    field("transposed", transposed);
    activation.fields(field);
  }
};

// Checks the shapes of X, W and the bias.
sdk::Shape linear_output_shape(const sdk::ShapeContext& node, bool transposed);

sdk::Schema& register_fused_linear(const Target& target);

// The rewrites for scales and transposes, which the above includes.
void register_linear_neighbours(const Target& target);

}  // namespace mini_infer::fusion
