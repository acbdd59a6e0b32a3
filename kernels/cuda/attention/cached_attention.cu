// With several queries, one kernel turns and appends, and the ordinary attention follows.
#include "kernels/cuda/attention/cached_attention.cuh"
#include "kernels/cuda/copy.h"
#include "kernels/cuda/device/launch.cuh"

namespace mini_infer::cuda {
namespace {

// A thread takes one value of a query, a key or a value.
template <typename T, typename Cache>
__global__ void turn_and_append_kernel(int count, const __grid_constant__ CachedAttention cached,
                                       T* queries, int32_t* starts, int32_t* ends) {
  wait_for_previous_kernel();
  const int index = global_thread_index();
  if (index >= count) {
    return;
  }

  const Attention& attention = cached.attention;
  const int size = attention.head_size;
  const int length = attention.queries;
  const int heads = attention.heads;
  const int key_heads = heads / static_cast<int>(attention.heads_per_key);
  const int feature = index % size;
  const int head = index / size % (heads + 2 * key_heads);
  const int row = index / size / (heads + 2 * key_heads);
  const int sequence = row / length;
  const int token = row % length;

  const TokenPlace place(cached, sequence, token);
  if (feature == 0 && head == 0 && token == 0) {
    starts[sequence] = place.start;
    ends[sequence] = place.end;
  }

  if (head < heads) {
    queries[(row * heads + head) * size + feature] =
        place.turned(head_of<T>(attention.q, sequence, head, token), feature);
    return;
  }

  const int key_head = (head - heads) % key_heads;
  const int64_t entry =
      cache_offset(cached, sequence, key_head) + int64_t{place.start + token} * size + feature;
  if (head < heads + key_heads) {
    static_cast<Cache*>(cached.keys)[entry] =
        place.turned(head_of<T>(attention.k, sequence, key_head, token), feature);
  } else {
    static_cast<Cache*>(cached.values)[entry] =
        head_of<T>(attention.v, sequence, key_head, token)[feature];
  }
}

// Offsets in the workspace, after the turned queries. Caches of another type get a converted copy.
struct Scratch {
  size_t lengths;
  size_t caches;
  size_t cache_bytes = 0;

  explicit Scratch(const CachedAttention& cached) {
    const Attention& attention = cached.attention;
    const auto aligned = [](int64_t bytes) { return ceil_div(bytes, 256) * 256; };
    const int64_t token_bytes =
        attention.batch * attention.heads * attention.head_size * size_of(attention.type);

    lengths = aligned(token_bytes * attention.queries);
    caches = lengths + aligned(2 * attention.batch * sizeof(int32_t));
    if (cached.cache_type != attention.type) {
      cache_bytes = aligned(token_bytes / attention.heads_per_key * cached.room);
    }
  }

  size_t bytes() const { return caches + 2 * cache_bytes; }
};

void attend_many_queries(const CachedAttention& cached, uint8_t* workspace, cudaStream_t stream) {
  const Scratch scratch(cached);
  Attention plain = cached.attention;
  const int64_t size = plain.head_size;
  const int64_t key_heads = plain.heads / plain.heads_per_key;
  auto* starts = reinterpret_cast<int32_t*>(workspace + scratch.lengths);
  int32_t* ends = starts + plain.batch;

  const int count = to_index(plain.batch * plain.queries * (plain.heads + 2 * key_heads) * size);
  dispatch_cached(cached, [&]<typename T, typename Cache>(T, Cache) {
    launch(turn_and_append_kernel<T, Cache>, thread_per_item(count), stream, count, cached,
           reinterpret_cast<T*>(workspace), starts, ends);
  });

  const auto readable = [&](void* cache, int index) {
    const int64_t head_stride = cached.room * size;
    if (cached.cache_type != plain.type) {
      void* converted = workspace + scratch.caches + index * scratch.cache_bytes;
      convert({plain.batch * key_heads * head_stride}, cached.cache_type, {cache, {1}}, plain.type,
              converted, Overflow::kSaturate, stream);
      cache = converted;
    }
    return HeadRows{cache, key_heads * head_stride, head_stride, size};
  };
  plain.q = {workspace, plain.queries * plain.heads * size, size, plain.heads * size};
  plain.k = readable(cached.keys, 0);
  plain.v = readable(cached.values, 1);
  plain.starts = starts;
  plain.ends = ends;
  attention(plain, stream);
}

}  // namespace

size_t workspace_bytes(const CachedAttention& arguments) {
  return suits_single_query(arguments) ? single_query_workspace_bytes(arguments)
                                       : Scratch(arguments).bytes();
}

void cached_attention(const CachedAttention& arguments, void* workspace, cudaStream_t stream) {
  to_index(arguments.room);
  if (suits_single_query(arguments)) {
    attend_single_query(arguments, workspace, stream);
  } else {
    attend_many_queries(arguments, static_cast<uint8_t*>(workspace), stream);
  }
}

}  // namespace mini_infer::cuda
