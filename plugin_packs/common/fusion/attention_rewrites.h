// The rewrites that register_fused_attention and register_cached_attention add.
#pragma once

#include "plugin_packs/common/fusion/attention_heads.h"

namespace mini_infer::fusion {

// A 16-bit export may cast parts of its attention to float32, in which the fused one sums anyway.
sdk::Value before_widening(sdk::Value value);

// The Where that makes this value, if one of its choices is a scalar.
std::optional<Hiding> match_hiding(sdk::Value value);

// These start from the Softmax between two MatMul nodes.
void gather_score_terms(const Target& target, sdk::Node softmax, sdk::Patch& patch);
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
