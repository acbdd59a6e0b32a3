// DecoderLinear(X [..., K], W, bias?, residual?, norm scale [K]?, scales?, zero points?) -> Y
//
// A linear layer with what decoders have around theirs. For a few rows all of it is one kernel.
//
// With a norm scale, X first goes through RMSNormalization. The rest is as in FusedLinear, or as in
// PackedLinear if there are scales. With a gate there is no residual, and the product has twice Y's
// columns: Y is the activation of their first half, times the second half.
#pragma once

#include "plugin_packs/common/fusion/epilogue.h"

namespace mini_infer::cuda_packs {

inline constexpr const char* kDecoderLinear = "DecoderLinear";

struct DecoderLinearParam {
  enum Input { kNormScale = fusion::kResidual + 1, kScales, kZeroPoints, kInputCount };

  int64_t columns = 0;      // Of the product.
  bool transposed = false;  // Unpacked weights are [N, K] rather than [K, N].
  int64_t bits = 0;
  int64_t block_size = 0;
  float epsilon = 0;
  bool is_gated = false;
  fusion::ActivationParam activation;

  void fields(sdk::Fields& field) {
    field.required("columns", columns);
    field("transposed", transposed);
    field("bits", bits);
    field("block_size", block_size);
    field("epsilon", epsilon);
    field("gated", is_gated);
    activation.fields(field);
  }
};

// The schema, and the rewrites that make such nodes.
sdk::Schema& register_decoder_linear();

}  // namespace mini_infer::cuda_packs
