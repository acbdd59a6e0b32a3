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

  void fields(sdk::Fields& field) {
    FusedAttentionParam::fields(field);
    field("is_causal", is_causal);
    field("window", window);
    field("soft_cap", soft_cap);
    field("interleaved", interleaved);
  }
};

sdk::Schema& register_cached_attention(const Target& target);

}  // namespace mini_infer::fusion
