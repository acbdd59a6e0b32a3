// One head of one sequence: where its operands lie, and how its scores become weights.
#pragma once

#include <cmath>

#include "kernels/cpu/attention.h"
#include "kernels/cpu/attention_rows.h"

namespace mini_infer::cpu {

class AttentionHead {
 public:
  AttentionHead(const AttentionShape& shape, const AttentionOperands& operands, int64_t index)
      : shape_(shape),
        operands_(operands),
        batch_(index / shape.heads),
        head_(index % shape.heads) {}

  // The keys that any of these queries sees.
  Range seen_by(Range queries) const {
    const int64_t start = operands_.starts != nullptr ? operands_.starts[batch_] : 0;
    const int64_t count = operands_.ends != nullptr ? operands_.ends[batch_] : shape_.keys;
    const int64_t end = shape_.is_causal ? std::min(count, start + queries.end) : count;
    const int64_t begin = shape_.window > 0 ? start + queries.begin + 1 - shape_.window : 0;
    return {std::clamp<int64_t>(begin, 0, end), end};
  }

  MatrixView keys(Range rows) const {
    return rows_of(operands_.key, shape_.head_size, shape_.key_stride, shape_.key_room, rows);
  }

  MatrixView values(Range rows) const {
    return rows_of(operands_.value, shape_.value_size, shape_.value_stride, shape_.value_room,
                   rows);
  }

  const float* query_row(int64_t query) const {
    return operands_.query + (batch_ * shape_.queries + query) * shape_.query_stride +
           head_ * shape_.head_size;
  }

  float* output_row(int64_t query) const {
    const int64_t row = (batch_ * shape_.queries + query) * shape_.heads + head_;
    return operands_.output + row * shape_.value_size;
  }

  // Turns a query's scores for the keys `scored` into weights, and returns their sum.
  float weigh(int64_t query, float* scores, Range scored) const {
    const Range seen = seen_by({query, query + 1});
    const float* mask = mask_from(query, seen.begin);
    float* first = scores + (seen.begin - scored.begin);
    if (operands_.hidden != nullptr) {
      fill_hidden(query, seen, first, shape_.hidden_score);
    }

    const float sum = exponentiate_scores(
        first, seen.size(),
        {.mask = mask,
         .mask_stride = shape_.mask_strides.key,
         .soft_cap = shape_.soft_cap,
         .sink = operands_.sinks != nullptr ? operands_.sinks + head_ : nullptr});
    std::fill(scores, first, 0.0F);
    std::fill(first + seen.size(), scores + scored.size(), 0.0F);

    if (shape_.gives_zeros(sum, mask, seen.size())) {
      std::fill_n(first, seen.size(), 0.0F);
      return 1;
    }
    if (operands_.hidden != nullptr && shape_.zero_hidden_weights) {
      return fill_hidden(query, seen, first, 0) == seen.size() ? 1 : sum;
    }
    return sum;
  }

 private:
  // Returns how many of the keys are hidden from the query.
  int64_t fill_hidden(int64_t query, Range keys, float* row, float number) const {
    const AttentionShape::MaskStrides& strides = shape_.hidden_strides;
    const bool* hidden = operands_.hidden + strides.offset(batch_, head_, query);
    if (strides.key == 0) {
      return std::fill_n(row, *hidden ? keys.size() : 0, number) - row;
    }
    return fill_where(hidden + keys.begin, keys.size(), number, row);
  }

  MatrixView rows_of(const float* data, int64_t size, int64_t stride, int64_t room,
                     Range rows) const {
    const int64_t key_head = head_ / shape_.heads_per_key;
    const int64_t key_heads = shape_.heads / shape_.heads_per_key;
    const int64_t corner = room > 0 ? (batch_ * key_heads + key_head) * room * stride
                                    : batch_ * shape_.keys * stride + key_head * size;
    return {data + corner + rows.begin * stride, rows.size(), size, stride};
  }

  const float* mask_from(int64_t query, int64_t key) const {
    const AttentionShape::MaskStrides& strides = shape_.mask_strides;
    const int64_t offset = strides.offset(batch_, head_, query) + key * strides.key;
    return operands_.mask != nullptr ? operands_.mask + offset : nullptr;
  }

  const AttentionShape& shape_;
  const AttentionOperands& operands_;
  int64_t batch_;
  int64_t head_;
};

// In floats.
inline int64_t score_stride_of(const AttentionShape& shape) {
  return round_up(shape.keys, kFloatsPerCacheLine) + kFloatsPerCacheLine;
}

// The way for a few queries, in attention_few.cpp.
int64_t few_queries_workspace_size(const AttentionShape& shape, int32_t threads);
void attend_few_queries(const AttentionShape& shape, const AttentionOperands& operands,
                        const Parallel& parallel);

}  // namespace mini_infer::cpu
