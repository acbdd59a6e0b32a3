// The rewrites that register_fused_attention and register_cached_attention add.
#pragma once

#include "plugin_packs/common/fusion/attention_heads.h"

namespace mini_infer::fusion {

// These start from the Softmax between two MatMul nodes.
std::optional<HeadwiseAttention> match_spelled_attention(sdk::Node softmax);
void fuse_spelled_cache(const Target& target, sdk::Node softmax, sdk::Patch& patch);
void fuse_spelled_attention(const Target& target, sdk::Node softmax, sdk::Patch& patch);

// Starts from ONNX's own Attention.
void fuse_standard_attention(const Target& target, sdk::Node attention, sdk::Patch& patch);

// Starts from a GroupedAttention whose caches both come from AppendToCache.
void fuse_grouped_attention(const Target& target, sdk::Node attention, sdk::Patch& patch);

// Starts from a CachedAttention whose queries and keys were turned by the same angles.
void take_in_rotation(const Target& target, sdk::Node attention, sdk::Patch& patch);

// Starts from a FusedAttention, and makes one FusedLinear of those that project the same input.
void merge_projections(const Target& target, sdk::Node attention, sdk::Patch& patch);

}  // namespace mini_infer::fusion
