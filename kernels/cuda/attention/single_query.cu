// The step of a decoder that writes. A block takes some heads of one sequence, and one span of its
// keys. If the cache has room for several spans, a second kernel merges them.
//
// The spans depend only on a sequence's length, so the room in the cache changes no bit.
#include <algorithm>

#include "kernels/cuda/attention/key_readers.cuh"

namespace mini_infer::cuda {
namespace {

constexpr int kShortestSpan = 512;
constexpr int kMostSpans = 32;

// One feature of several partial results together, which lie `stride` floats apart.
struct Merged {
  float largest = -INFINITY;
  float total = 0;
  float sum = 0;

  __device__ Merged(float* partials, int stride, int count, int feature) {
#pragma unroll 16
    for (int index = 0; index < count; ++index) {
      largest = fmaxf(largest, Partial{partials + index * stride}.largest());
    }
#pragma unroll 16
    for (int index = 0; index < count; ++index) {
      const Partial partial{partials + index * stride};
      const float factor = __expf(partial.largest() - softmax_shift(largest));
      total += factor * partial.total();
      sum += factor * partial.sums()[feature];
    }
  }
};

// The keys that the query sees, and how they are divided.
struct Spans {
  int first;
  int end;
  int length;

  __device__ Spans(const Attention& attention, const TokenPlace& place) {
    const int64_t after_last = place.start + attention.keys_ahead + 1;
    end = min(int64_t{place.end}, after_last);
    first = attention.window > 0 ? max(after_last - attention.window, int64_t{0}) : 0;
    length = max(kShortestSpan, (end - first - 1) / kMostSpans + 1);
  }

  // There is always a first one, though it may be empty.
  __device__ bool has(int index) const { return index == 0 || index * length < end - first; }
  __device__ int count() const { return max(end - first - 1, 0) / length + 1; }
};

template <typename T>
__device__ void write_result(const Attention& attention, const Spans& spans, Merged merged,
                             int sequence, int head, int feature) {
  if (attention.sinks != nullptr) {
    const float sink = static_cast<const T*>(attention.sinks)[head];
    const float shift = softmax_shift(fmaxf(merged.largest, sink));
    const float factor = __expf(merged.largest - shift);
    merged.total = merged.total * factor + __expf(sink - shift);
    merged.sum *= factor;
  }

  const bool gives_zero =
      !(merged.total > 0) && (attention.zero_nan_rows || spans.first >= spans.end);
  const_cast<T*>(head_of<T>(attention.output, sequence, head, 0))[feature] =
      gives_zero ? 0 : __fdividef(merged.sum, merged.total);
}

// The blocks are counted through the heads, and then the batch.
template <typename T, typename Cache>
__device__ HeadBlock<T, Cache> find_block(const CachedAttention& cached, int heads,
                                          uint8_t* shared) {
  const Attention& attention = cached.attention;
  const int size = attention.head_size;
  const int sequence = blockIdx.x * heads / static_cast<unsigned>(attention.heads);
  const int first_head = blockIdx.x * heads % static_cast<unsigned>(attention.heads);
  const int key_head = first_head / static_cast<int>(attention.heads_per_key);
  const int64_t offset = cache_offset(cached, sequence, key_head);

  Cache* entries = reinterpret_cast<Cache*>(shared);
  return {.sequence = sequence,
          .key_head = key_head,
          .first_head = first_head,
          .heads = heads,
          .size = size,
          .keys = static_cast<Cache*>(cached.keys) + offset,
          .values = static_cast<Cache*>(cached.values) + offset,
          .new_key = entries,
          .new_value = entries + size,
          .queries = reinterpret_cast<T*>(entries + 2 * size)};
}

// The weights have pushed the caches out of L2 since the last token. The length is read too early
// to be trusted, which does no harm to a hint.
template <typename T, typename Cache>
__device__ void prefetch_entries(const CachedAttention& cached, const HeadBlock<T, Cache>& block) {
  const Attention& attention = cached.attention;
  const int64_t past = attention.starts != nullptr   ? __ldcv(attention.starts + block.sequence)
                       : cached.live_past != nullptr ? __ldcv(cached.live_past)
                                                     : cached.past;
  const int64_t first = blockIdx.y * kShortestSpan;
  const int64_t count =
      min(min(max(past, int64_t{0}), cached.room) - first, int64_t{kShortestSpan});
  if (count > 0) {
    prefetch_to_l2(block.keys + first * block.size, count * block.size * sizeof(Cache));
    prefetch_to_l2(block.values + first * block.size, count * block.size * sizeof(Cache));
  }
}

// One value of the new key or value, or of a query: the rows are in that order.
template <typename T, typename Cache>
__device__ void take_in(const Attention& attention, const HeadBlock<T, Cache>& block,
                        const TokenPlace& place, int row, int feature, bool appends) {
  if (row >= 2) {
    const T* query = head_of<T>(attention.q, block.sequence, block.first_head + row - 2, 0);
    block.queries[(row - 2) * block.size + feature] = place.turned(query, feature);
    return;
  }

  const bool is_key = row == 0;
  const T* source =
      head_of<T>(is_key ? attention.k : attention.v, block.sequence, block.key_head, 0);
  const Cache entry = is_key ? place.turned(source, feature) : static_cast<float>(source[feature]);
  (is_key ? block.new_key : block.new_value)[feature] = entry;
  if (appends) {
    (is_key ? block.keys : block.values)[int64_t{place.start} * block.size + feature] = entry;
  }
}

// The partial results of the warps come after this much shared memory.
__host__ __device__ int entry_bytes(int heads, int size) {
  return (2 + heads) * size * sizeof(float);
}

template <typename T, typename Cache, typename Reader>
__global__ void __launch_bounds__(Reader::kThreads)
    single_query_kernel(const __grid_constant__ CachedAttention cached, int heads,
                        float* of_spans) {
  extern __shared__ __align__(16) uint8_t shared[];
  const Attention& attention = cached.attention;
  const HeadBlock<T, Cache> block = find_block<T, Cache>(cached, heads, shared);
  const bool leads = block.first_head == block.key_head * static_cast<int>(attention.heads_per_key);
  Reader reader(attention, block);

  // Outside the reader, a thread takes one feature of every few rows.
  const int row_step = Reader::kThreads / block.size;
  const int first_row = threadIdx.x < row_step * block.size ? threadIdx.x / block.size : INT32_MAX;
  const int feature = threadIdx.x % block.size;

  if (leads && threadIdx.x == Reader::kThreads - 1) {
    prefetch_entries(cached, block);
  }
  wait_for_previous_kernel();

  const TokenPlace place(cached, block.sequence, 0);
  const Spans spans(attention, place);
  if (!spans.has(blockIdx.y)) {
    return;
  }
  const int first = spans.first + blockIdx.y * spans.length;
  KeyRound round{first, first + min(spans.end - first, spans.length), place.start};
  reader.request(round);

  for (int row = first_row; row < 2 + heads; row += row_step) {
    take_in(attention, block, place, row, feature, leads && blockIdx.y == 0);
  }
  __syncthreads();

  reader.accumulate(round);
  while ((round.first += reader.keys_in_round()) < round.end) {
    reader.request(round);
    reader.accumulate(round);
  }

  const int floats = Partial::floats(block.size);
  float* of_warps = reinterpret_cast<float*>(shared + entry_bytes(heads, block.size));
  reader.report(of_warps + threadIdx.x / kWarpSize * heads * floats);
  __syncthreads();

  for (int head = first_row; head < heads; head += row_step) {
    const Merged merged(of_warps + head * floats, heads * floats, Reader::kThreads / kWarpSize,
                        feature);
    if (gridDim.y == 1) {
      write_result<T>(attention, spans, merged, block.sequence, block.first_head + head, feature);
    } else {
      const Partial own{of_spans +
                        ((int64_t{blockIdx.x} * heads + head) * gridDim.y + blockIdx.y) * floats};
      own.largest() = merged.largest;
      own.total() = merged.total;
      own.sums()[feature] = merged.sum;
    }
  }
}

// A block takes one head.
template <typename T>
__global__ void merge_spans_kernel(const __grid_constant__ CachedAttention cached, float* of_spans,
                                   int most_spans) {
  const Attention& attention = cached.attention;
  const int head = blockIdx.x % static_cast<unsigned>(attention.heads);
  const int sequence = blockIdx.x / static_cast<unsigned>(attention.heads);
  const int floats = Partial::floats(attention.head_size);
  wait_for_previous_kernel();

  const Spans spans(attention, TokenPlace(cached, sequence, 0));
  const Merged merged(of_spans + int64_t{blockIdx.x} * most_spans * floats, floats, spans.count(),
                      threadIdx.x);
  write_result<T>(attention, spans, merged, sequence, head, threadIdx.x);
}

int most_spans(const Attention& attention) {
  const int64_t keys =
      attention.window > 0 ? std::min(attention.window, attention.keys) : attention.keys;
  return std::clamp<int64_t>(ceil_div(keys, kShortestSpan), 1, kMostSpans);
}

template <typename T, typename Cache, typename Reader>
void launch_reader(const CachedAttention& cached, float* of_spans, cudaStream_t stream) {
  const Attention& attention = cached.attention;
  int heads = Reader::kMostHeads;
  while (attention.heads_per_key % heads != 0) {
    --heads;
  }

  const size_t partial_bytes = Partial::floats(attention.head_size) * sizeof(float);
  const Grid grid{dim3(to_index(attention.batch * attention.heads) / heads, most_spans(attention)),
                  dim3(Reader::kThreads),
                  entry_bytes(heads, attention.head_size) +
                      Reader::kThreads / kWarpSize * heads * partial_bytes};
  prefer_shared_memory(reinterpret_cast<const void*>(single_query_kernel<T, Cache, Reader>));
  launch(single_query_kernel<T, Cache, Reader>, grid, stream, cached, heads, of_spans);
}

template <typename T, typename Cache>
void launch_best_reader(const CachedAttention& cached, float* of_spans, cudaStream_t stream) {
  if constexpr (sizeof(T) == 2) {
    if (cached.attention.head_size == 64) {
      return launch_reader<T, Cache, TileReader<T, Cache, 64>>(cached, of_spans, stream);
    }
    if (cached.attention.head_size == 128) {
      return launch_reader<T, Cache, TileReader<T, Cache, 128>>(cached, of_spans, stream);
    }
  }
  launch_reader<T, Cache, LaneReader<T, Cache>>(cached, of_spans, stream);
}

}  // namespace

bool suits_single_query(const CachedAttention& cached) {
  return cached.attention.queries == 1 && cached.attention.head_size % 8 == 0;
}

size_t single_query_workspace_bytes(const CachedAttention& cached) {
  const Attention& attention = cached.attention;
  const int spans = most_spans(attention);
  const size_t partial_bytes = Partial::floats(attention.head_size) * sizeof(float);
  return spans == 1 ? 0 : attention.batch * attention.heads * spans * partial_bytes;
}

void attend_single_query(const CachedAttention& cached, void* workspace, cudaStream_t stream) {
  const Attention& attention = cached.attention;
  auto* of_spans = static_cast<float*>(workspace);

  dispatch_cached(cached, [&]<typename T, typename Cache>(T, Cache) {
    launch_best_reader<T, Cache>(cached, of_spans, stream);
    if (const int spans = most_spans(attention); spans > 1) {
      prefer_shared_memory(reinterpret_cast<const void*>(merge_spans_kernel<T>));
      launch(merge_spans_kernel<T>,
             {dim3(attention.batch * attention.heads), dim3(attention.head_size)}, stream, cached,
             of_spans, spans);
    }
  });
}

}  // namespace mini_infer::cuda
