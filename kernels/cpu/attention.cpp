// A task packs one head's keys and values, then takes its queries a block at a time through both
// products, so the scores never leave the cache.

#include "kernels/cpu/attention.h"

#include <cmath>

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/packing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {

// Replaces scores with exp(score + mask - max) and returns their sum. The row has room for a whole
// number of vectors.
float exponentiate_scores(float* scores, int64_t count, const float* mask, int64_t mask_stride) {
  constexpr float kMasked = -std::numeric_limits<float>::infinity();
  Vector largest = splat(kMasked);
  for (int64_t i = 0; i < count; i += kLanes) {
    Vector score = load(scores + i);
    if (mask != nullptr) {
      score = hn::Add(score, mask_stride == 0 ? splat(*mask) : load_up_to(mask + i, count - i));
    }
    if (count - i < kLanes) {
      score = hn::IfThenElse(hn::FirstN(kFloats, count - i), score, splat(kMasked));
    }
    store(score, scores + i);
    largest = hn::Max(largest, score);
  }
  largest = hn::MaxOfLanes(kFloats, largest);

  Vector sum = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector weight = exp_nonpositive(hn::Sub(load(scores + i), largest));
    store(weight, scores + i);
    sum = hn::Add(sum, weight);
  }
  return sum_of_lanes(sum);
}

void scale_row(float* row, int64_t count, float factor) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store_up_to(hn::Mul(load_up_to(row + i, count - i), splat(factor)), row + i, count - i);
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {
namespace {

constexpr int64_t kBlockQueries = 8 * kTileRows;
constexpr int64_t kTasksPerThread = 3;

// One thread's memory: the packed keys, the packed values and a block's scores.
struct Scratch {
  explicit Scratch(const AttentionShape& shape)
      : score_stride(round_up(shape.keys, kFloatsPerCacheLine)),
        values(round_up(PanelLayout(shape.head_size, shape.keys).size(), kFloatsPerCacheLine)),
        scores(values +
               round_up(PanelLayout(shape.keys, shape.value_size).size(), kFloatsPerCacheLine)),
        size(scores + kBlockQueries * score_stride) {}

  int64_t score_stride;
  int64_t values;
  int64_t scores;
  int64_t size;
};

class Head {
 public:
  Head(const AttentionShape& shape, const AttentionOperands& operands, int64_t index,
       int32_t worker)
      : shape_(shape),
        operands_(operands),
        batch_(index / shape.heads),
        head_(index % shape.heads),
        scratch_(shape),
        memory_(operands.workspace + worker * scratch_.size) {
    const int64_t first_key = batch_ * shape.keys;
    const float* keys = operands.key + first_key * shape.key_stride + head_ * shape.head_size;
    const float* values =
        operands.value + first_key * shape.value_stride + head_ * shape.value_size;
    pack_matrix({keys, shape.head_size, shape.keys, 1, shape.key_stride}, shape.scale, memory_);
    pack_matrix({values, shape.keys, shape.value_size, shape.value_stride, 1}, 1,
                memory_ + scratch_.values);
  }

  void attend(Range queries) const {
    const int64_t first = batch_ * shape_.queries + queries.begin;
    const int64_t output_stride = shape_.heads * shape_.value_size;
    const float* query = operands_.query + first * shape_.query_stride + head_ * shape_.head_size;
    float* output = operands_.output + first * output_stride + head_ * shape_.value_size;
    float* scores = memory_ + scratch_.scores;

    gemm({.a = query,
          .grid = RowGrid::matrix(queries.size(), shape_.head_size, shape_.query_stride),
          .packed_b = memory_,
          .columns = shape_.keys,
          .output = scores,
          .output_stride = scratch_.score_stride});

    float sums[kBlockQueries];
    for (int64_t i = 0; i < queries.size(); ++i) {
      float* row = scores + i * scratch_.score_stride;
      const float* mask = mask_row(queries.begin + i);
      sums[i] =
          MINI_INFER_DISPATCH(exponentiate_scores)(row, shape_.keys, mask, shape_.mask_strides.key);
      if (std::isnan(sums[i]) &&
          (shape_.zero_nan_rows || (shape_.zero_masked_rows && hides_every_key(mask)))) {
        std::fill_n(row, shape_.keys, 0.0F);
        sums[i] = 1;
      }
    }

    gemm({.a = scores,
          .grid = RowGrid::matrix(queries.size(), shape_.keys, scratch_.score_stride),
          .packed_b = memory_ + scratch_.values,
          .columns = shape_.value_size,
          .output = output,
          .output_stride = output_stride});

    for (int64_t i = 0; i < queries.size(); ++i) {
      float* row = output + i * output_stride;
      if (shape_.keys == 0) {
        std::fill_n(row, shape_.value_size, 0.0F);
      } else {
        MINI_INFER_DISPATCH(scale_row)(row, shape_.value_size, 1 / sums[i]);
      }
    }
  }

 private:
  const float* mask_row(int64_t query) const {
    const AttentionShape::MaskStrides& strides = shape_.mask_strides;
    const int64_t offset = batch_ * strides.batch + head_ * strides.head + query * strides.query;
    return operands_.mask != nullptr ? operands_.mask + offset : nullptr;
  }

  bool hides_every_key(const float* mask) const {
    const int64_t count = shape_.mask_strides.key == 0 ? 1 : shape_.keys;
    return mask != nullptr && std::count(mask, mask + count, -INFINITY) == count;
  }

  const AttentionShape& shape_;
  const AttentionOperands& operands_;
  int64_t batch_;
  int64_t head_;
  Scratch scratch_;
  float* memory_;
};

}  // namespace

int64_t AttentionShape::workspace_size(int32_t threads) const {
  return Scratch(*this).size * threads;
}

void attention(const AttentionShape& shape, const AttentionOperands& operands,
               const Parallel& parallel) {
  const int64_t heads = shape.batch * shape.heads;
  const int64_t blocks = divide_up(shape.queries, kBlockQueries);
  if (heads * blocks == 0) {
    return;
  }

  // Each part of a head packs it again, so heads are cut only when there are too few.
  const int64_t wanted = parallel.threads() == 1 ? 1 : parallel.threads() * kTasksPerThread;
  const int64_t parts = std::min(divide_up(wanted, heads), blocks);
  parallel.for_each(heads * parts, [&](int64_t task, int32_t worker) {
    const Head head(shape, operands, task / parts, worker);
    const Range own_blocks = part_of(blocks, parts, task % parts);
    for (int64_t block = own_blocks.begin; block < own_blocks.end; ++block) {
      head.attend(part_of(shape.queries, blocks, block));
    }
  });
}

}  // namespace mini_infer::cpu
#endif
