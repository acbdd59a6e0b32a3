// Two ways in which a warp meets its share of a cache with a single token's queries. Each asks for
// a round of keys, adds them to a running softmax when they have arrived, and at last reports that.
#pragma once

#include "kernels/cuda/attention/cached_attention.cuh"
#include "kernels/cuda/device/bits.cuh"
#include "kernels/cuda/device/tensor_core.cuh"
#include "kernels/cuda/device/warp.cuh"

namespace mini_infer::cuda {

// One head's softmax over some keys: its sums of values are weighted by exp(score - largest).
struct Partial {
  float* data;

  __host__ __device__ static int floats(int head_size) { return 4 + head_size; }

  __device__ float& largest() const { return data[0]; }
  __device__ float& total() const { return data[1]; }
  __device__ float* sums() const { return data + 4; }
};

// The neighbouring heads that a block takes. They share a head of the caches.
template <typename T, typename Cache>
struct HeadBlock {
  int sequence;
  int key_head;
  int first_head;
  int heads;
  int size;
  Cache* keys;
  Cache* values;

  // In shared memory. The new key and value are read here, since another block may be writing them.
  Cache* new_key;
  Cache* new_value;
  T* queries;

  __device__ const T* mask_row(const AttentionMask& mask, int head) const {
    return static_cast<const T*>(mask.data) + sequence * mask.batch_stride +
           (first_head + head) * mask.head_stride;
  }
};

// The keys from `first` on, of which those from `end` on are absent.
struct KeyRound {
  int first;
  int end;
  int newest;
};

template <typename T>
__device__ float finish_score(const Attention& attention, float product, T mask) {
  float score = product * attention.scale;
  if (attention.soft_cap > 0) {
    score = attention.soft_cap * tanhf(score / attention.soft_cap);
  }
  return score + mask_value(mask);
}

// Eight neighbouring values of a key or a value, in the type T. As words, two 16-bit floats share
// a register.
template <typename T>
struct Eight {
  uint32_t words[2 * sizeof(T)] = {};

  template <typename Stored>
  __device__ void read(const Stored* source) {
    if constexpr (std::is_same_v<Stored, T>) {
#pragma unroll
      for (int word = 0; word < 2 * sizeof(T); word += 4) {
        const uint4 bits = reinterpret_cast<const uint4*>(source)[word / 4];
        memcpy(words + word, &bits, sizeof(bits));
      }
    } else {
      Eight<Stored> stored;
      stored.read(source);
#pragma unroll
      for (int word = 0; word < 2 * sizeof(T); ++word) {
        if constexpr (sizeof(T) == 2) {
          words[word] = pack_pair<T>(stored[2 * word], stored[2 * word + 1]);
        } else {
          words[word] = __float_as_uint(stored[word]);
        }
      }
    }
  }

  __device__ float operator[](int index) const {
    T values[8];
    memcpy(values, words, sizeof(values));
    return values[index];
  }
};

// Plain arithmetic for one head. A group of neighbouring lanes holds a key, and has a softmax of
// its own.
template <typename T, typename Cache>
class LaneReader {
 public:
  static constexpr int kThreads = 256;
  static constexpr int kMostHeads = 1;

  __device__ LaneReader(const Attention& attention, const HeadBlock<T, Cache>& block)
      : attention_(attention),
        block_(block),
        width_(1 << ceil_log2(block.size / 8)),
        groups_(kThreads / width_),
        group_(threadIdx.x / width_),
        feature_(threadIdx.x % width_ * 8) {}

  __device__ int keys_in_round() const { return groups_ * kSlots; }

  __device__ void request(const KeyRound& round) {
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      const int key = round.first + slot * groups_ + group_;
      slots_[slot] = {};
      if (key < round.end && key != round.newest && feature_ < block_.size) {
        slots_[slot].key.read(block_.keys + int64_t{key} * block_.size + feature_);
        slots_[slot].value.read(block_.values + int64_t{key} * block_.size + feature_);
      }
      if (key < round.end && attention_.mask.data != nullptr) {
        slots_[slot].mask = block_.mask_row(attention_.mask, 0)[key * attention_.mask.key_stride];
      }
    }
  }

  __device__ void accumulate(const KeyRound& round) {
    Eight<float> query;
    if (feature_ < block_.size) {
      query.read(block_.queries + feature_);
    }

    float scores[kSlots];
    float largest = largest_;
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      const int key = round.first + slot * groups_ + group_;
      if (key < round.end && key == round.newest && feature_ < block_.size) {
        slots_[slot].key.read(block_.new_key + feature_);
        slots_[slot].value.read(block_.new_value + feature_);
      }
      const float score = finish_score(attention_, dot(query, slots_[slot].key), slots_[slot].mask);
      scores[slot] = key < round.end ? score : -INFINITY;
      largest = fmaxf(largest, scores[slot]);
    }

    rescale(largest);
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      const float weight = __expf(scores[slot] - softmax_shift(largest_));
      total_ += weight;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        sums_[i] += weight * slots_[slot].value[i];
      }
    }
  }

  __device__ void report(float* partials) {
    rescale(warp_reduce<Max>(largest_));
    for (int distance = width_; distance < kWarpSize; distance *= 2) {
      total_ += __shfl_xor_sync(kWholeWarp, total_, distance);
#pragma unroll
      for (float& sum : sums_) {
        sum += __shfl_xor_sync(kWholeWarp, sum, distance);
      }
    }

    if (threadIdx.x % kWarpSize < width_ && feature_ < block_.size) {
      const Partial partial{partials};
      partial.largest() = largest_;
      partial.total() = total_;
      memcpy(partial.sums() + feature_, sums_, sizeof(sums_));
    }
  }

 private:
  static constexpr int kSlots = 4;

  struct Slot {
    Eight<Cache> key;
    Eight<Cache> value;
    T mask{};
  };

  __device__ float dot(const Eight<float>& query, const Eight<Cache>& key) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      sum += query[i] * key[i];
    }
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const float other = __shfl_xor_sync(kWholeWarp, sum, distance);
      sum += distance < width_ ? other : 0;
    }
    return sum;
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
  const HeadBlock<T, Cache>& block_;
  int width_;
  int groups_;
  int group_;
  int feature_;

  Slot slots_[kSlots];
  float largest_ = -INFINITY;
  float total_ = 0;
  float sums_[8] = {};
};

// Tensor cores, for up to eight heads at once, which are the rows of the left operand. A warp takes
// 16 keys. The features are in whatever order lets a lane read 16 bytes at a time.
template <typename T, typename Cache, int kSize>
class TileReader {
 public:
  static constexpr int kThreads = 512 * 64 / kSize;
  static constexpr int kMostHeads = 8;

  __device__ TileReader(const Attention& attention, const HeadBlock<T, Cache>& block)
      : attention_(attention), block_(block), head_(min(quad(), block.heads - 1)) {}

  __device__ static int keys_in_round() { return kThreads / kWarpSize * 16; }

  __device__ void request(const KeyRound& round) {
    held_ = {};
    read(round, block_.keys, block_.values, kSize, [&](int key) { return key != round.newest; });

#pragma unroll
    for (int slot = 0; slot < 4; ++slot) {
      const int key = scored_key(round, slot);
      masks_[slot] = key < round.end && attention_.mask.data != nullptr
                         ? block_.mask_row(attention_.mask, head_)[key * attention_.mask.key_stride]
                         : T{};
    }
  }

  __device__ void accumulate(const KeyRound& round) {
    if (first_key(round) >= round.end) {
      return;
    }
    if (round.newest >= first_key(round) && round.newest < first_key(round) + 16) {
      read(round, block_.new_key, block_.new_value, 0,
           [&](int key) { return key == round.newest; });
    }

    float weights[4];
    score(round, weights);
    const float highest = fmaxf(fmaxf(weights[0], weights[1]), fmaxf(weights[2], weights[3]));
    const float largest = fmaxf(largest_, warp_reduce<Max, 4>(highest));
    const float factor = __expf(largest_ - softmax_shift(largest));
    largest_ = largest;
    total_ *= factor;
#pragma unroll
    for (float& weight : weights) {
      weight = __expf(weight - softmax_shift(largest));
      total_ += weight;
    }
    add_values(weights, factor);
  }

  __device__ void report(float* partials) {
    const float total = warp_reduce<Sum, 4>(total_);
    if (quad() >= block_.heads) {
      return;
    }

    const Partial partial{partials + quad() * Partial::floats(kSize)};
    partial.largest() = largest_;
    partial.total() = total;
#pragma unroll
    for (int index = 0; index < kSize / 4; index += 4) {
      const float* own = sums_ + index;
      store(partial.sums() + index / 16 * 64 + 16 * member() + index % 16,
            Vector<float, 4>{{own[0], own[1], own[2], own[3]}});
    }
  }

 private:
  __device__ static int quad() { return threadIdx.x % kWarpSize / 4; }
  __device__ static int member() { return threadIdx.x % 4; }

  __device__ static int first_key(const KeyRound& round) {
    return round.first + threadIdx.x / kWarpSize * 16;
  }

  // The four keys whose scores and values this lane holds.
  __device__ static int scored_key(const KeyRound& round, int slot) {
    return first_key(round) + 2 * member() + slot % 2 + slot / 2 * 8;
  }

  template <typename Wants>
  __device__ void read(const KeyRound& round, const Cache* keys, const Cache* values,
                       int64_t stride, Wants wants) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int key = first_key(round) + 8 * half + quad();
#pragma unroll
      for (int part = 0; part < kSize / 32; ++part) {
        if (key < round.end && wants(key)) {
          held_.keys[half][part].read(keys + key * stride + 32 * part + 8 * member());
        }
      }
    }
#pragma unroll
    for (int slot = 0; slot < 4; ++slot) {
      const int key = scored_key(round, slot);
#pragma unroll
      for (int part = 0; part < kSize / 64; ++part) {
        if (key < round.end && wants(key)) {
          held_.values[slot][part].read(values + key * stride + 64 * part + 8 * quad());
        }
      }
    }
  }

  __device__ void score(const KeyRound& round, float (&scores)[4]) const {
    SumFragment products[2] = {};
#pragma unroll
    for (int part = 0; part < kSize / 32; ++part) {
      Eight<T> query;
      query.read(block_.queries + head_ * kSize + 32 * part + 8 * member());
#pragma unroll
      for (int word = 0; word < 4; word += 2) {
        const uint32_t left[] = {query.words[word], 0, query.words[word + 1], 0};
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const Eight<T>& key = held_.keys[half][part];
          multiply_add<T>(products[half], left, key.words[word], key.words[word + 1]);
        }
      }
    }

#pragma unroll
    for (int slot = 0; slot < 4; ++slot) {
      const float score = finish_score(attention_, products[slot / 2][slot % 2], masks_[slot]);
      scores[slot] = scored_key(round, slot) < round.end ? score : -INFINITY;
    }
  }

  // Of each 64 features, a lane ends up with 16 neighbours.
  __device__ void add_values(const float (&weights)[4], float factor) {
    const uint32_t left[] = {pack_pair<T>(weights[0], weights[1]), 0,
                             pack_pair<T>(weights[2], weights[3]), 0};
#pragma unroll
    for (int part = 0; part < kSize / 64; ++part) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const auto of_two_keys = [&](int slot) {
          return __byte_perm(held_.values[slot][part].words[i / 2],
                             held_.values[slot + 1][part].words[i / 2],
                             i % 2 == 0 ? 0x5410 : 0x7632);
        };
        SumFragment added = {};
        multiply_add<T>(added, left, of_two_keys(0), of_two_keys(2));

        float* own = sums_ + 16 * part + i;
        own[0] = own[0] * factor + added[0];
        own[8] = own[8] * factor + added[1];
      }
    }
  }

  const Attention& attention_;
  const HeadBlock<T, Cache>& block_;
  int head_;

  struct Entries {
    Eight<T> keys[2][kSize / 32];
    Eight<T> values[4][kSize / 64];
  } held_;
  T masks_[4];
  float largest_ = -INFINITY;
  float total_ = 0;
  float sums_[kSize / 4] = {};
};

}  // namespace mini_infer::cuda
