// FusedAttention(Q [B, S, *], K [B, T, *], V [B, T, *], mask?, hidden?) -> Y [B, S, heads * size]
//
// For each batch entry and head:  Y = softmax(scale * Q * transpose(K) + mask) * V
//
// Head h of an operand is the head_size columns from its offset + h * head_size. Its rows are as
// long as its tensor's last dim, so one packed tensor can be all three operands.
//
// The mask has the operands' type and rank 4, and broadcasts to [B, heads, S, T]. It may hold -inf,
// or the lowest finite number, of which a whole row gives every key the same weight.
//
// `hidden` is bool, and broadcasts likewise. Where it is true, hidden_score takes the place of the
// scaled product, whatever that was, before the mask is added.
#pragma once

#include <array>

#include "plugin_packs/common/fusion/target.h"

namespace mini_infer::fusion {

inline constexpr const char* kFusedAttention = "FusedAttention";

enum AttentionInput : int { kQuery = 0, kKey = 1, kValue = 2, kMask = 3, kHidden = 4 };

struct FusedAttentionParam {
  int64_t heads = 1;
  int64_t head_size = 1;
  std::vector<int64_t> offsets{0, 0, 0};  // Of Q, K and V, in columns.
  float scale = 1;                        // Positive and finite.

  // Softmax gives NaN for a row of scores that is all -inf, or holds NaN or +inf. These two give
  // such a row weights of zero instead.
  bool zero_nan_rows = false;     // Every such row, for a model that itself replaces NaN weights.
  bool zero_masked_rows = false;  // Only a row whose mask is all -inf, as in ONNX's Attention.

  float hidden_score = 0;
  bool zero_hidden_weights = false;  // After the softmax.

  void fields(sdk::Fields& field) {
    field.required("heads", heads);
    field.required("head_size", head_size);
    field("offsets", offsets);
    field("scale", scale);
    field("zero_nan_rows", zero_nan_rows);
    field("zero_masked_rows", zero_masked_rows);
    field("hidden_score", hidden_score);
    field("zero_hidden_weights", zero_hidden_weights);
  }
};

// A linear mask's strides along [B, heads, S, T]: zero where it broadcasts.
inline std::array<int64_t, 4> mask_strides(const sdk::Tensor& mask) {
  std::array<int64_t, 4> strides{};
  for (int axis = 0; axis < 4; ++axis) {
    strides[axis] = mask.dim(axis) == 1 ? 0 : mask.size(axis + 1, 4);
  }
  return strides;
}

// Checks everything but the types.
sdk::Shape attention_output_shape(sdk::ShapeContext& node, const FusedAttentionParam& param);

// Where the target also has FusedLinear, the projections of one input become one product.
sdk::Schema& register_fused_attention(const Target& target);

}  // namespace mini_infer::fusion
