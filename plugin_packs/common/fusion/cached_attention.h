// CachedAttention(Q, K, V, mask?, past keys, past values, ...) -> Y, present keys, present values
//
// A decoder's whole attention: it turns the queries and the new keys by their positions, appends
// the keys and values to their caches, and attends over those.
//
// Q, K, V, the mask and Y are as in FusedAttention, except that K and V have only the caches'
// heads. A cache is [B, key heads, room, head_size]. The new entries come after the whole past,
// unless the node has starts, ends and a room. Those, and the sinks, are as in AppendToCache and
// GroupedAttention, and the mask may then be shorter than the room. The cosines, sines and
// positions are as in RotaryEmbedding.
#pragma once

#include "mini_infer/sdk/state.h"
#include "plugin_packs/common/fusion/attention.h"
#include "plugin_packs/common/onnx/grouped_attention.h"

namespace mini_infer::fusion {

inline constexpr const char* kCachedAttention = "CachedAttention";

struct CachedAttentionParam : FusedAttentionParam {
  enum Input {
    kPastKeys = kMask + 1,
    kPastValues,
    kStarts,
    kEnds,
    kRoom,
    kSinks,
    kCosines,
    kSines,
    kPositions,
    kInputCount
  };
  enum Output { kResult, kPresentKeys, kPresentValues, kOutputCount };

  bool is_causal = false;
  int64_t window = 0;
  float soft_cap = 0;
  bool interleaved = false;
  bool has_padded_mask = false;  // Its last axis may be longer than the caches.

  void fields(sdk::Fields& field) {
    FusedAttentionParam::fields(field);
    field("is_causal", is_causal);
    field("window", window);
    field("soft_cap", soft_cap);
    field("interleaved", interleaved);
    field("padded_mask", has_padded_mask);
  }

  // For a plugin's initialize. With starts it may overwrite entries, which a state could not undo
  // after a failure.
  static void offer_growth(const sdk::Setup& setup) {
    if (!setup.has_input(kStarts)) {
      sdk::offer_growth(setup, kPastKeys, kPresentKeys, 2);
      sdk::offer_growth(setup, kPastValues, kPresentValues, 2);
    }
  }

  // For its configure: a past with room to spare needs no copy.
  static void offer_to_keep_buffers(const sdk::Setup& setup) {
    if (setup.has_input(kStarts) &&
        setup.input(kPastKeys).dims() == setup.output(kPresentKeys).dims()) {
      setup.offer_in_place(kPastKeys, kPresentKeys);
      setup.offer_in_place(kPastValues, kPresentValues);
    }
  }
};

// A rewrite for devices that record their runs. It pads a mask that grows with the caches, so that
// its shape seldom changes.
void pad_growing_mask(const Target& target, sdk::Node attention, sdk::Patch& patch);

sdk::Schema& register_cached_attention(const Target& target);

}  // namespace mini_infer::fusion
