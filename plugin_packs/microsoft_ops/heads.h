// What the attention operators share once their queries, keys and values are split into heads.
#pragma once

#include "plugin_packs/microsoft_ops/translation.h"

namespace mini_infer::microsoft_ops {

struct HeadsParam {
  int64_t heads = 1;
  bool is_causal = false;
  float scale = 0;  // 0 stands for 1 / sqrt(head size).
  float padding_score = -10000;

  void fields(Fields& field) {
    field.required("num_heads", heads);
    field("unidirectional", is_causal);
    field("scale", scale);
    field("mask_filter_value", padding_score);
  }

  Dim head_size(const ShapeContext& node, Dim width) const {
    require(heads > 0, "num_heads is ", heads, ", but must be positive");
    node.require(width % heads == 0, "a width must be a multiple of num_heads");
    return width / heads;
  }
};

// The first three are [batch, heads, length, head size], and the rest may be left out.
struct AttentionOperands {
  Value query;
  Value keys;
  Value values;
  Dim past_length = 0;  // So many of the keys come before the first query.
  Value padding;        // Lengths, or a number for each key that is positive where it is seen.
  Value bias;
};

struct AttentionResults {
  Value result;  // [batch, length, heads, head size]
  Value scores;
};

// From [batch, length, heads * head size].
Value split_heads(Builder& build, Value x, int64_t heads);

AttentionResults attend(Builder& build, const HeadsParam& param, const AttentionOperands& operands);

}  // namespace mini_infer::microsoft_ops
