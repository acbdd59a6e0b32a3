// The step of a decoder that writes. A block takes one head of one sequence, and one span of its
// keys. If the cache has room for several spans, a second kernel merges them.
//
// The spans depend only on a sequence's length, so the room in the cache changes no bit.
#include <algorithm>

#include "kernels/cuda/attention/cached_attention.cuh"
#include "kernels/cuda/device/bits.cuh"
#include "kernels/cuda/device/tensor_core.cuh"
#include "kernels/cuda/device/warp.cuh"

namespace mini_infer::cuda {
struct AttentionTuning {
  int threads = 256;
  int early = 0;
  int prefetch = 1;
} g_attention;
namespace {

constexpr int kMostThreads = 512;
constexpr int kValuesPerLane = 8;
constexpr int kKeysInFlight = 4;
constexpr int kShortestSpan = 512;
constexpr int kMostSpans = 16;

// Sums of values, weighted by exp(score - largest).
struct Partial {
  float largest;
  float total;
  float sums[kLargestHeadSize];
};

// One feature of several partial results together.
struct Merged {
  float largest = -INFINITY;
  float total = 0;
  float sum = 0;

  __device__ Merged(const Partial* parts, int count, int feature) {
#pragma unroll 8
    for (int part = 0; part < count; ++part) {
      largest = fmaxf(largest, parts[part].largest);
    }
#pragma unroll 8
    for (int part = 0; part < count; ++part) {
      const float factor = __expf(parts[part].largest - softmax_shift(largest));
      total += factor * parts[part].total;
      sum += factor * parts[part].sums[feature];
    }
  }
};

// The keys that the query sees, and how they are divided.
struct Spans {
  int first;
  int end;
  int length;

  __device__ Spans(const Attention& attention, const SequenceLengths& lengths) {
    const int64_t after_last = lengths.start + attention.keys_ahead + 1;
    end = min(int64_t{lengths.end}, after_last);
    first = attention.window > 0 ? max(after_last - attention.window, int64_t{0}) : 0;
    length = max(kShortestSpan, (end - first - 1) / kMostSpans + 1);
  }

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
      gives_zero ? 0 : merged.sum / merged.total;
}

// A lane's part of a key or a value, as it is stored.
template <typename Cache>
struct LaneValues {
  Vector<Cache, kLanes<Cache>> pieces[kValuesPerLane / kLanes<Cache>] = {};

  __device__ void read(const Cache* source) {
#pragma unroll
    for (int piece = 0; piece < kValuesPerLane / kLanes<Cache>; ++piece) {
      pieces[piece] = load_raw<kLanes<Cache>>(source + piece * kLanes<Cache>);
    }
  }

  __device__ float operator[](int index) const {
    return pieces[index / kLanes<Cache>][index % kLanes<Cache>];
  }
};

// The new token's query, key and value.
template <typename Cache>
struct NewEntries {
  alignas(16) Cache key[kLargestHeadSize];
  alignas(16) Cache value[kLargestHeadSize];
  alignas(16) float query[kLargestHeadSize];
};

// A group of neighbouring lanes holds one key. Each group keeps a softmax of its own.
template <typename T, typename Cache>
class KeyGroup {
 public:
  __device__ KeyGroup(const CachedAttention& cached, int sequence, int head, int key_head)
      : attention_(cached.attention),
        size_(attention_.head_size),
        width_(1 << ceil_log2(size_ / kValuesPerLane)),
        groups_(blockDim.x / width_),
        group_(threadIdx.x / width_),
        feature_(threadIdx.x % width_ * kValuesPerLane),
        keys_(static_cast<Cache*>(cached.keys) + cache_offset(cached, sequence, key_head)),
        values_(static_cast<Cache*>(cached.values) + cache_offset(cached, sequence, key_head)),
        mask_(static_cast<const T*>(attention_.mask.data) +
              sequence * attention_.mask.batch_stride + head * attention_.mask.head_stride) {}

  __device__ int keys_in_round() const { return groups_ * kKeysInFlight; }
  __device__ Cache* key(int index) const { return keys_ + int64_t{index} * size_; }
  __device__ Cache* value(int index) const { return values_ + int64_t{index} * size_; }

  // The new entry is left out, since another block may be writing it.
  __device__ void request(int first, int end, int newest) {
#pragma unroll
    for (int slot = 0; slot < kKeysInFlight; ++slot) {
      const int index = first + slot * groups_ + group_;
      slots_[slot] = {};
      if (index < end && index != newest && feature_ < size_) {
        slots_[slot].key.read(key(index) + feature_);
        slots_[slot].value.read(value(index) + feature_);
      }
      if (index < end && attention_.mask.data != nullptr) {
        slots_[slot].mask = mask_[index * attention_.mask.key_stride];
      }
    }
  }

  __device__ void take_query(const NewEntries<Cache>& entries) {
    if (feature_ < size_) {
      query_.read(entries.query + feature_);
    }
  }

  __device__ void accumulate(int first, int end, int newest, const NewEntries<Cache>& entries) {
    float scores[kKeysInFlight];
    float largest = largest_;
#pragma unroll
    for (int slot = 0; slot < kKeysInFlight; ++slot) {
      const int index = first + slot * groups_ + group_;
      if (index < end && index == newest && feature_ < size_) {
        slots_[slot].key.read(entries.key + feature_);
        slots_[slot].value.read(entries.value + feature_);
      }
      const float seen = score(slots_[slot]);
      scores[slot] = index < end ? seen : -INFINITY;
      largest = fmaxf(largest, scores[slot]);
    }

    rescale(largest);
#pragma unroll
    for (int slot = 0; slot < kKeysInFlight; ++slot) {
      const float weight = __expf(scores[slot] - softmax_shift(largest_));
      total_ += weight;
#pragma unroll
      for (int i = 0; i < kValuesPerLane; ++i) {
        sums_[i] += weight * slots_[slot].value[i];
      }
    }
  }

  __device__ void merge_warp(Partial& partial) {
    rescale(warp_reduce<Max>(largest_));
    for (int distance = width_; distance < kWarpSize; distance *= 2) {
      total_ += __shfl_xor_sync(kWholeWarp, total_, distance);
#pragma unroll
      for (float& sum : sums_) {
        sum += __shfl_xor_sync(kWholeWarp, sum, distance);
      }
    }

    if (threadIdx.x % kWarpSize < width_) {
      partial.largest = largest_;
      partial.total = total_;
#pragma unroll
      for (int i = 0; i < kValuesPerLane; ++i) {
        partial.sums[feature_ + i] = sums_[i];
      }
    }
  }

 private:
  struct Slot {
    LaneValues<Cache> key;
    LaneValues<Cache> value;
    T mask{};
  };

  __device__ float score(const Slot& slot) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kValuesPerLane; ++i) {
      sum += query_[i] * slot.key[i];
    }
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const float other = __shfl_xor_sync(kWholeWarp, sum, distance);
      sum += distance < width_ ? other : 0;
    }

    sum *= attention_.scale;
    if (attention_.soft_cap > 0) {
      sum = attention_.soft_cap * tanhf(sum / attention_.soft_cap);
    }
    return sum + mask_value(slot.mask);
  }

  __device__ void rescale(float largest) {
    const float factor = __expf(largest_ - softmax_shift(largest));
    largest_ = largest;
    total_ *= factor;
#pragma unroll
    for (float& sum : sums_) {
      sum *= factor;
    }
  }

  const Attention& attention_;
  int size_;
  int width_;
  int groups_;
  int group_;
  int feature_;
  Cache* keys_;
  Cache* values_;
  const T* mask_;

  LaneValues<float> query_;
  Slot slots_[kKeysInFlight];
  float largest_ = -INFINITY;
  float total_ = 0;
  float sums_[kValuesPerLane] = {};
};

// The weights have pushed the caches out of L2 since the last token. The length is read too early
// to be trusted, which does no harm to a hint.
template <typename Group>
__device__ void prefetch_entries(const CachedAttention& cached, const Group& group, int sequence) {
  const Attention& attention = cached.attention;
  const int64_t past = attention.starts != nullptr   ? __ldcv(attention.starts + sequence)
                       : cached.live_past != nullptr ? __ldcv(cached.live_past)
                                                     : cached.past;
  constexpr int kEntries = 16;
  const int first = blockIdx.y * kShortestSpan + threadIdx.x * kEntries;
  const int64_t count = min(min(max(past, int64_t{0}), cached.room) - first, int64_t{kEntries});
  if (threadIdx.x < kShortestSpan / kEntries && count > 0) {
    const int bytes = count * attention.head_size * sizeof(*group.key(0));
    prefetch_to_l2(group.key(first), bytes);
    prefetch_to_l2(group.value(first), bytes);
  }
}

template <typename T, typename Cache>
__global__ void __launch_bounds__(kMostThreads)
    single_query_kernel(const __grid_constant__ CachedAttention cached, Partial* partials,
                        int early, int prefetch) {
  __shared__ NewEntries<Cache> entries;
  extern __shared__ Partial of_warps[];
  const Attention& attention = cached.attention;
  const int size = attention.head_size;
  const int head = blockIdx.x % static_cast<unsigned>(attention.heads);
  const int sequence = blockIdx.x / static_cast<unsigned>(attention.heads);
  const int key_head = head / static_cast<int>(attention.heads_per_key);
  const bool leads_key_head = head % static_cast<int>(attention.heads_per_key) == 0;

#if __CUDA_ARCH__ >= 900
  if (early) {
    asm volatile("griddepcontrol.launch_dependents;");
  }
#endif
  KeyGroup<T, Cache> group(cached, sequence, head, key_head);
  if (leads_key_head && prefetch) {
    prefetch_entries(cached, group, sequence);
  }
  wait_for_previous_kernel();

  const HeadTurner<T> turn(cached, sequence, 0);
  const SequenceLengths lengths(cached, sequence);
  const Spans spans(attention, lengths);
  if (blockIdx.y >= spans.count()) {
    return;
  }
  const int first = spans.first + blockIdx.y * spans.length;
  const int end = min(spans.end - first, spans.length) + first;
  group.request(first, end, lengths.start);

  const bool appends = leads_key_head && blockIdx.y == 0;
  for (int index = threadIdx.x; index < 3 * size; index += blockDim.x) {
    const int feature = index % size;
    if (index < size) {
      entries.query[feature] = turn(head_of<T>(attention.q, sequence, head, 0), feature);
      continue;
    }

    const bool is_key = index < 2 * size;
    const T* source = head_of<T>(is_key ? attention.k : attention.v, sequence, key_head, 0);
    const Cache entry = is_key ? turn(source, feature) : static_cast<float>(source[feature]);
    (is_key ? entries.key : entries.value)[feature] = entry;
    if (appends) {
      (is_key ? group.key(lengths.start) : group.value(lengths.start))[feature] = entry;
    }
  }
  __syncthreads();

  group.take_query(entries);
  for (int round = first; round < end; round += group.keys_in_round()) {
    if (round != first) {
      group.request(round, end, lengths.start);
    }
    group.accumulate(round, end, lengths.start, entries);
  }
  group.merge_warp(of_warps[threadIdx.x / kWarpSize]);
  __syncthreads();

  const int feature = threadIdx.x;
  if (feature < size) {
    const Merged merged(of_warps, blockDim.x / kWarpSize, feature);
    if (gridDim.y == 1) {
      write_result<T>(attention, spans, merged, sequence, head, feature);
    } else {
      Partial& own = partials[int64_t{blockIdx.x} * gridDim.y + blockIdx.y];
      own.largest = merged.largest;
      own.total = merged.total;
      own.sums[feature] = merged.sum;
    }
  }
}

template <typename T>
__global__ void merge_spans_kernel(const __grid_constant__ CachedAttention cached,
                                   const Partial* partials, int most_spans) {
  wait_for_previous_kernel();
  const Attention& attention = cached.attention;
  const int head = blockIdx.x % static_cast<unsigned>(attention.heads);
  const int sequence = blockIdx.x / static_cast<unsigned>(attention.heads);
  const Spans spans(attention, SequenceLengths(cached, sequence));

  const Merged merged(partials + int64_t{blockIdx.x} * most_spans, spans.count(), threadIdx.x);
  write_result<T>(attention, spans, merged, sequence, head, threadIdx.x);
}

int most_spans(const Attention& attention) {
  const int64_t keys =
      attention.window > 0 ? std::min(attention.window, attention.keys) : attention.keys;
  return std::clamp<int64_t>(ceil_div(keys, kShortestSpan), 1, kMostSpans);
}

}  // namespace

bool suits_single_query(const CachedAttention& cached) {
  return cached.attention.queries == 1 && cached.attention.head_size % kValuesPerLane == 0;
}

size_t single_query_workspace_bytes(const CachedAttention& cached) {
  const int spans = most_spans(cached.attention);
  return spans == 1 ? 0 : cached.attention.batch * cached.attention.heads * spans * sizeof(Partial);
}

void attend_single_query(const CachedAttention& cached, void* workspace, cudaStream_t stream) {
  const int heads = to_index(cached.attention.batch * cached.attention.heads);
  const int spans = most_spans(cached.attention);
  auto* partials = static_cast<Partial*>(workspace);

  dispatch_cached(cached, [&]<typename T, typename Cache>(T, Cache) {
    const int threads = g_attention.threads;
    prefer_shared_memory(reinterpret_cast<const void*>(single_query_kernel<T, Cache>));
    launch(single_query_kernel<T, Cache>,
           {dim3(heads, spans), dim3(threads), threads / kWarpSize * sizeof(Partial)}, stream,
           cached, partials, g_attention.early, g_attention.prefetch);
    if (spans > 1) {
      prefer_shared_memory(reinterpret_cast<const void*>(merge_spans_kernel<T>));
      launch(merge_spans_kernel<T>, {dim3(heads), dim3(cached.attention.head_size)}, stream, cached,
             partials, spans);
    }
  });
}

}  // namespace mini_infer::cuda
