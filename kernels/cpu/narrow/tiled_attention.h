// Attention on the matrix unit. Both products are of bfloat16s, and the softmax is in floats.
#pragma once

#include "kernels/cpu/attention.h"
#include "kernels/cpu/narrow/quantization.h"

namespace mini_infer::cpu {

// The tensors are floats of either size.
struct TiledAttentionOperands {
  NarrowInput query;
  NarrowInput key;
  NarrowInput value;
  const float* mask = nullptr;  // optional
  NarrowOutput output;
  std::byte* workspace = nullptr;
};

// The shape has no cache, no shared heads, and no window, causality or cap.
int64_t tiled_attention_workspace_bytes(const AttentionShape& shape, int32_t threads);
void tiled_attention(const AttentionShape& shape, const TiledAttentionOperands& operands,
                     const Parallel& parallel);

}  // namespace mini_infer::cpu
