// LinearAttention: each head keeps a [key, value] matrix, which each step decays, writes and reads.
#pragma once

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

struct LinearAttentionParam {
  enum Input { kQuery, kKey, kValue, kPastState, kDecay, kBeta };
  enum Output { kResult, kPresentState, kAllStates };

  int64_t q_num_heads = 1;
  int64_t kv_num_heads = 1;
  int64_t v_num_heads = 0;
  int64_t chunk_size = 64;  // Only a hint.
  float scale = 0;
  std::string update_rule = "gated_delta";

  void fields(Fields& field) {
    field.required("q_num_heads", q_num_heads);
    field.required("kv_num_heads", kv_num_heads);
    field("v_num_heads", v_num_heads);
    field("chunk_size", chunk_size);
    field("scale", scale);
    field("update_rule", update_rule);
  }

  int64_t state_heads() const { return v_num_heads > 0 ? v_num_heads : kv_num_heads; }
  int64_t output_heads() const { return v_num_heads > 0 ? v_num_heads : q_num_heads; }
};

}  // namespace mini_infer::onnx_ops
