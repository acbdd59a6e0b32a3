// The rewrites that register_fused_attention adds.
#pragma once

#include "plugin_packs/common/fusion/attention.h"

namespace mini_infer::fusion {

// Starts from the Softmax between two MatMul nodes.
void fuse_spelled_attention(const Target& target, sdk::Node softmax, sdk::Patch& patch);

// Starts from ONNX's own Attention.
void fuse_standard_attention(const Target& target, sdk::Node attention, sdk::Patch& patch);

// Starts from a FusedAttention, and makes one FusedLinear of those that project the same input.
void merge_projections(const Target& target, sdk::Node attention, sdk::Patch& patch);

}  // namespace mini_infer::fusion
