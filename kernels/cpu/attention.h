#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

// output = softmax(scale * Q * K' + mask) * V for each head. Q, K, V and the output are
// [batch][position][head][feature], and the positions of Q, K and V may be further apart.
// K and V may instead be caches: [batch][head][position][feature].
struct AttentionShape {
  // In elements; 0 along an axis that is broadcast. `key` is 0 or 1.
  struct MaskStrides {
    int64_t batch = 0;
    int64_t head = 0;
    int64_t query = 0;
    int64_t key = 0;

    int64_t offset(int64_t of_batch, int64_t of_head, int64_t of_query) const {
      return of_batch * batch + of_head * head + of_query * query;
    }
  };

  int64_t batch = 1;
  int64_t heads = 1;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t head_size = 0;
  int64_t value_size = 0;
  int64_t query_stride = 0;
  int64_t key_stride = 0;
  int64_t value_stride = 0;
  MaskStrides mask_strides;
  float scale = 1;
  bool zero_nan_rows = false;     // a query whose softmax is NaN gets weights of zero
  bool zero_masked_rows = false;  // so does a query whose mask is all -inf

  MaskStrides hidden_strides;
  float hidden_score = 0;            // takes the place of a hidden score, before the mask
  bool zero_hidden_weights = false;  // after the softmax

  // If positive, that operand is a cache with room for so many positions.
  int64_t key_room = 0;
  int64_t value_room = 0;

  int64_t heads_per_key = 1;  // so many neighbouring heads share their keys and values
  bool is_causal = false;     // a query sees no key after its own position
  int64_t window = 0;         // if positive, nor any that is so many positions before it
  float soft_cap = 0;         // if positive, a score is cap * tanh(score / cap) before the mask

  // Whether a query gets weights of zero, by its softmax's sum and its mask over the keys it sees.
  bool gives_zeros(float sum, const float* mask, int64_t seen) const {
    const auto hides_all = [&] {
      const int64_t count = mask_strides.key == 0 ? 1 : seen;
      return mask != nullptr && std::count(mask, mask + count, -INFINITY) == count;
    };
    return seen == 0 || (std::isnan(sum) && (zero_nan_rows || (zero_masked_rows && hides_all())));
  }

  // Among how many tasks a head's blocks of queries are divided. Each packs the keys again.
  int64_t parts_per_head(int64_t blocks, int32_t threads) const;

  // In floats. It grows with the number of keys, but not with many queries.
  int64_t workspace_size(int32_t threads) const;
};

struct AttentionOperands {
  const float* query = nullptr;
  const float* key = nullptr;
  const float* value = nullptr;
  const float* mask = nullptr;  // optional
  float* output = nullptr;
  float* workspace = nullptr;

  // All optional.
  const int32_t* starts = nullptr;  // the position of each sequence's first query
  const int32_t* ends = nullptr;    // the number of each sequence's keys
  const float* sinks = nullptr;     // for each head, a score that has no value
  const bool* hidden = nullptr;
};

void attention(const AttentionShape& shape, const AttentionOperands& operands,
               const Parallel& parallel);

}  // namespace mini_infer::cpu
