#pragma once

#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/device/numeric.cuh"

// What the two attention kernels share. Both keep a running maximum and total for each query, and
// rescale their sums as each tile of keys arrives.
namespace mini_infer::cuda {

// Where a block works. Blocks are counted through query tiles, then heads, then the batch.
struct AttentionBlock {
  int batch;
  int head;
  int key_head;
  int first_query;
  int sequence_keys;
  int64_t keys_ahead;
  int keys;  // that any of its queries sees

  __device__ AttentionBlock(const Attention& attention, int queries_per_block) {
    const unsigned tiles = (static_cast<int>(attention.queries) - 1) / queries_per_block + 1;
    const unsigned heads = attention.heads;
    first_query = blockIdx.x % tiles * queries_per_block;
    head = blockIdx.x / tiles % heads;
    batch = blockIdx.x / tiles / heads;
    key_head = head / static_cast<unsigned>(attention.heads_per_key);
  }

  // It may read what the previous kernel wrote.
  __device__ void count_keys(const Attention& attention, int queries_per_block) {
    sequence_keys = attention.keys;
    keys_ahead = attention.keys_ahead;
    if (attention.ends != nullptr) {
      const int end = attention.ends[batch];
      if (end < 0 || end > sequence_keys) {
        *attention.fault = {IndexFault::kCacheEntries, sequence_keys, end};
      }
      sequence_keys = min(max(end, 0), sequence_keys);
      keys_ahead += max(attention.starts[batch], 0);
    }
    keys = visible_keys(first_query + queries_per_block - 1);
  }

  // A query sees the keys from the first of these to just before the second.
  __device__ int first_visible_key(const Attention& attention, int query) const {
    const int64_t first = attention.window > 0 ? query + keys_ahead + 1 - attention.window : 0;
    return min(max(first, int64_t{0}), int64_t{sequence_keys});
  }

  __device__ int visible_keys(int query) const {
    return min(int64_t{sequence_keys}, query + keys_ahead + 1);
  }

  template <typename T>
  __device__ const T* rows(const HeadRows& tensor, int own_head) const {
    return static_cast<const T*>(tensor.data) + batch * tensor.batch_stride +
           own_head * tensor.head_stride;
  }

  template <typename T>
  __device__ const T* mask(const Attention& attention) const {
    return static_cast<const T*>(attention.mask.data) + batch * attention.mask.batch_stride +
           head * attention.mask.head_stride;
  }

  // False for a query or a key past the last.
  __device__ bool is_hidden(const Attention& attention, int query, int key) const {
    const AttentionMask& hidden = attention.hidden;
    return query < attention.queries && key < sequence_keys &&
           static_cast<const uint8_t*>(
               hidden.data)[batch * hidden.batch_stride + head * hidden.head_stride +
                            query * hidden.query_stride + key * hidden.key_stride] != 0;
  }

  template <typename T>
  __device__ T* output(const Attention& attention, int query) const {
    return const_cast<T*>(rows<T>(attention.output, head)) + query * attention.output.token_stride;
  }
};

template <typename T>
__device__ float mask_value(T stored) {
  const auto value = static_cast<float>(stored);
  return std::is_same_v<T, __half> && value == -kLargest<__half> ? -FLT_MAX : value;
}

// What is subtracted from the scores. While they have all been -inf, that must not make NaNs.
__device__ inline float softmax_shift(float largest) {
  return largest == -INFINITY ? 0 : largest;
}

template <typename T>
__device__ bool is_fully_masked(const Attention& attention, const AttentionBlock& block,
                                int query) {
  if (attention.mask.data == nullptr || query >= attention.queries) {
    return false;
  }
  const T* row = block.mask<T>(attention) + query * attention.mask.query_stride;
#pragma unroll 1
  for (int key = 0; key < block.visible_keys(query); ++key) {
    if (static_cast<float>(row[key * attention.mask.key_stride]) != -INFINITY) {
      return false;
    }
  }
  return true;
}

__device__ inline bool is_fully_hidden(const Attention& attention, const AttentionBlock& block,
                                       int query) {
#pragma unroll 1
  for (int key = 0; key < block.visible_keys(query); ++key) {
    if (!block.is_hidden(attention, query, key)) {
      return false;
    }
  }
  return true;
}

// Divides a query's sums by the total of its weights.
template <typename T>
class SoftmaxNormalizer {
 public:
  // A total of 0 or NaN does not say whether the mask or the data caused it, so the mask is read
  // again. That is rare.
  __device__ SoftmaxNormalizer(const Attention& attention, const AttentionBlock& block, int query,
                               float total)
      : factor_(1 / total),
        gives_zero_(!(total > 0) &&
                    (attention.zero_nan_rows ||
                     block.first_visible_key(attention, query) >= block.visible_keys(query) ||
                     (attention.zero_hidden_weights && is_fully_hidden(attention, block, query)) ||
                     (attention.zero_masked_rows && is_fully_masked<T>(attention, block, query)))) {
  }

  __device__ float operator()(float sum) const { return gives_zero_ ? 0 : sum * factor_; }

 private:
  float factor_;
  bool gives_zero_;
};

// False, and nothing is enqueued, unless the type, the head size and the alignment suit it.
bool try_tensor_core_attention(const Attention& attention, cudaStream_t stream);

}  // namespace mini_infer::cuda
