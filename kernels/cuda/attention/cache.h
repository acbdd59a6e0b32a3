#pragma once

#include "kernels/cuda/fault.h"

namespace mini_infer::cuda {

// The caches are [batch, heads, room, head size], and the entries [batch, count, heads, head size].
// Each sequence gets its past up to its start, then the entries, and then zeros. Where the two
// caches are one, only the entries are written.
struct CacheAppend {
  size_t element_size = 0;
  int64_t batch = 0;
  int64_t heads = 0;
  int64_t head_size = 0;
  int64_t count = 0;
  int64_t past_room = 0;
  int64_t room = 0;
  const void* entries = nullptr;
  const int32_t* starts = nullptr;
  const void* past = nullptr;
  void* cache = nullptr;
  IndexFault* fault = nullptr;
};

void append_to_cache(const CacheAppend& arguments, cudaStream_t stream);

}  // namespace mini_infer::cuda
