// From the fields of a fused attention to the shape that the CPU kernels take.
#pragma once

#include "kernels/cpu/attention.h"
#include "plugin_packs/common/fusion/attention.h"

namespace mini_infer::cpu {

inline AttentionShape attention_shape(const sdk::Call& call,
                                      const fusion::FusedAttentionParam& param) {
  using enum fusion::AttentionInput;
  AttentionShape shape{.batch = call.input(kQuery).dim(0),
                       .heads = param.heads,
                       .queries = call.input(kQuery).dim(1),
                       .keys = call.input(kKey).dim(1),
                       .head_size = param.head_size,
                       .value_size = param.head_size,
                       .query_stride = call.input(kQuery).dim(2),
                       .key_stride = call.input(kKey).dim(2),
                       .value_stride = call.input(kValue).dim(2),
                       .scale = param.scale,
                       .zero_nan_rows = param.zero_nan_rows,
                       .zero_masked_rows = param.zero_masked_rows,
                       .hidden_score = param.hidden_score,
                       .zero_hidden_weights = param.zero_hidden_weights};
  if (call.has_input(kMask)) {
    const auto [batch, head, query, key] = fusion::mask_strides(call.input(kMask));
    shape.mask_strides = {batch, head, query, key};
  }
  if (call.has_input(kHidden)) {
    const auto [batch, head, query, key] = fusion::mask_strides(call.input(kHidden));
    shape.hidden_strides = {batch, head, query, key};
  }
  return shape;
}

}  // namespace mini_infer::cpu
