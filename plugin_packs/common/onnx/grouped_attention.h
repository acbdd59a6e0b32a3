// A decoder's attention over a cache, in which each sequence of the batch has its own length.
//
// A cache is [batch, key heads, room, head size]. `starts` is int32, and says how many entries each
// sequence had before this run.
#pragma once

#include "mini_infer/sdk/rewrite.h"
#include "plugin_packs/common/onnx/checks.h"
#include "plugin_packs/common/onnx/stock_domain.h"

namespace mini_infer::onnx_ops {

// Gives the past up to each start, followed by the new entries, which are [batch, length, width].
// What lies after them means nothing. `room` holds one number, the result's size along axis 2.
inline constexpr Operator kAppendToCache{kStockDomain, "AppendToCache", 1};

struct AppendToCacheParam {
  enum Input { kEntries, kStarts, kRoom, kPast };

  int64_t heads = 1;

  void fields(Fields& field) { field("heads", heads); }

  // For a plugin's configure: a past with room to spare needs no copy.
  static void offer_to_keep_buffer(const Setup& setup) {
    if (setup.has_input(kPast) && setup.input(kPast).dims() == setup.output().dims()) {
      setup.offer_in_place(kPast);
    }
  }
};

// The queries and the result are [batch, length, heads * head size]. Neighbouring heads share a
// head of the two caches. Query i stands at the position starts + i, and sees no key from `ends`
// on.
inline constexpr Operator kGroupedAttention{kStockDomain, "GroupedAttention", 1};

struct GroupedAttentionParam {
  enum Input {
    kQuery,
    kKeys,
    kValues,
    kStarts,
    kEnds,
    kBias,  // Added to the scores. Its last axis may be shorter than the room.
    kSinks  // For each head, a score that takes its share of the softmax but has no value.
  };

  float scale = 1;
  bool is_causal = true;
  int64_t window = 0;  // If positive, a query sees only so many keys, its own among them.
  float soft_cap = 0;  // If positive, a score becomes cap * tanh(score / cap) before the bias.

  void fields(Fields& field) {
    field("scale", scale);
    field("is_causal", is_causal);
    field("window", window);
    field("soft_cap", soft_cap);
  }
};

}  // namespace mini_infer::onnx_ops
