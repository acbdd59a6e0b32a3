// A decoder's attention: it turns the queries and the new keys, appends the keys and values to
// their caches, and attends over those.
#pragma once

#include "kernels/cuda/attention/attention.h"

namespace mini_infer::cuda {

// The tables and strides are as in Rotation. No pairs means no rotation.
struct CacheAngles {
  int pairs = 0;
  bool is_interleaved = false;
  int64_t sequence_stride = 0;
  int64_t token_stride = 0;
  const int64_t* positions = nullptr;
  int64_t table_rows = 0;
  const void* cosines = nullptr;
  const void* sines = nullptr;
};

struct CachedAttention {
  // Its k and v are the new entries, as many as there are queries, and `keys` is the most that a
  // sequence may see. With `starts` and `ends`, each sequence has a length of its own.
  Attention attention;
  CacheAngles angles;

  // [batch, key heads, room, head size]. They hold the past already, and have the attention's type
  // or float32.
  Type cache_type = Type::kFloat32;
  int64_t room = 0;
  void* keys = nullptr;
  void* values = nullptr;

  // Without starts, all sequences have this length, or the one in the device's memory if given.
  int64_t past = 0;
  const int64_t* live_past = nullptr;
};

// It looks at no pointer.
size_t workspace_bytes(const CachedAttention& arguments);

void cached_attention(const CachedAttention& arguments, void* workspace, cudaStream_t stream);

}  // namespace mini_infer::cuda
