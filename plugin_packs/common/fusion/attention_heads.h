// Puts a FusedAttention in the place of an attention over separate heads, and with it of the nodes
// that split and merge those heads.
#pragma once

#include "plugin_packs/common/fusion/attention.h"

namespace mini_infer::fusion {

// A Where that puts a number in the place of some elements, as PyTorch's masked_fill does.
struct Hiding {
  sdk::Value operand;
  sdk::Value condition;
  bool is_hidden_where_true = true;
  float number = 0;

  // True for the elements that are replaced.
  sdk::Value hidden(sdk::Patch& patch) const;
};

// Its tensors are [batch, heads, length, head_size], or have no heads axis if there is one head or
// the heads are stacked in the batch.
struct HeadwiseAttention {
  sdk::Value query;
  sdk::Value key;
  sdk::Value value;
  sdk::Value result;

  sdk::Value mask;              // If any: additive, and broadcasts to the scores.
  bool key_transposed = false;  // Its last two axes are swapped.
  float scale = 1;
  bool zero_nan_rows = false;
  bool zero_masked_rows = false;

  std::optional<Hiding> hiding;  // Of scores, before the mask is added.
  bool zero_hidden_weights = false;
};

// Changes nothing if the operands differ in batch, heads or head size.
void replace_headwise_attention(const Target& target, const HeadwiseAttention& attention,
                                sdk::Patch& patch);

// An operand of FusedAttention, and the factor by which it falls short of the original.
struct HeadsInRows {
  sdk::Value rows;
  int64_t offset = 0;
  float scale = 1;
};

// The furthest tensor from which these heads can be read as rows.
HeadsInRows find_in_rows(sdk::Patch& patch, sdk::Value heads, bool through_factors);

// Replaces the furthest descendant of `result` that has merged its heads into rows again.
void replace_heads_by_rows(sdk::Patch& patch, sdk::Value result, sdk::Value rows);

// Whether the mask has that type, or holds only 0 and -inf, which mean the same in any type.
bool mask_fits_type(sdk::Value mask, sdk::DataType dtype);

// The least that FusedAttention must read of an additive mask: nothing if it is all zero.
sdk::Value compact_mask(sdk::Patch& patch, sdk::Value mask, sdk::DataType dtype,
                        bool has_heads_axis);

}  // namespace mini_infer::fusion
