// A task makes panels of one head's keys and values, then takes its queries a square at a time
// through both products.

#include "kernels/cpu/narrow/tiled_attention.h"

#include <cmath>
#include <numbers>

#include "kernels/cpu/narrow/epilogue.h"
#include "kernels/cpu/narrow/tile_operands.h"
#include "kernels/cpu/packing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/tiled_attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/narrow/quantization-inl.h"
#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

// exp(x) for x <= 0, within 1.1e-4: far more exact than the bfloat16 that it becomes.
HWY_INLINE Vector rough_exp(Vector x) {
  const Vector power = hn::Mul(x, splat(std::numbers::log2e_v<float>));
  const auto of_fraction = [](Vector fraction) HWY_ATTR {
    return polynomial(fraction, 0.0550089312F, 0.242210960F, 0.693282927F, 1.0F);
  };
#if HWY_TARGET == HWY_AVX3
  const Vector bounded = at_least(power, splat(-200));
  const Vector whole = hn::Round(bounded);
  const auto is_normal = _mm512_cmp_ps_mask(bounded.raw, splat(-125).raw, _CMP_NLT_UQ);
  return {_mm512_maskz_scalef_ps(is_normal, of_fraction(hn::Sub(bounded, whole)).raw, whole.raw)};
#else
  const Vector whole = hn::Round(at_least(power, splat(-125)));
  const Vector scale = detail::power_of_two(hn::ConvertTo(kIntegers, whole));
  return hn::IfThenZeroElse(hn::Lt(power, splat(-125)),
                            hn::Mul(of_fraction(hn::Sub(power, whole)), scale));
#endif
}

}  // namespace

// Scales and masks a row of scores, and returns the largest. The rest of its last square is hidden.
float mask_scores(float* scores, int64_t keys, float scale, const float* mask,
                  int64_t mask_stride) {
  const auto masked = [&](int64_t i, int64_t count) HWY_ATTR {
    if (mask == nullptr) {
      return hn::Mul(load(scores + i), splat(scale));
    }
    return hn::MulAdd(load(scores + i), splat(scale),
                      mask_stride == 0 ? splat(*mask) : load_up_to(mask + i, count));
  };

  Vector largest = splat(-INFINITY);
  int64_t i = 0;
  for (; i + kLanes <= keys; i += kLanes) {
    const Vector score = masked(i, kLanes);
    store(score, scores + i);
    largest = hn::Max(largest, score);
  }
  for (; i < round_up(keys, kSquareSize); i += kLanes) {
    const int64_t count = std::max<int64_t>(keys - i, 0);
    const Vector score =
        hn::IfThenElse(hn::FirstN(kFloats, count), masked(i, count), splat(-INFINITY));
    store(score, scores + i);
    largest = hn::Max(largest, score);
  }
  return max_of_lanes(largest);
}

// Returns the sum of the weights.
float weigh_scores(const float* scores, int64_t count, float largest, uint16_t* weights) {
  Vector sum = splat(0);
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    const Vector first = rough_exp(hn::Sub(load(scores + i), splat(largest)));
    const Vector second = rough_exp(hn::Sub(load(scores + i + kLanes), splat(largest)));
    store_bfloat16(first, weights + i, kLanes);
    store_bfloat16(second, weights + i + kLanes, kLanes);
    sum = hn::Add(sum, hn::Add(first, second));
  }
  return sum_of_lanes(sum);
}

void scale_square(float* sums, int64_t rows, const float* factors) {
  for (int64_t row = 0; row < rows; ++row, sums += kSquareSize) {
    for (int64_t i = 0; i < kSquareSize; i += kLanes) {
      store(hn::Mul(load(sums + i), splat(factors[row])), sums + i);
    }
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {
namespace {

constexpr int64_t kElementsPerStep = 2 * kWordsPerStep;
constexpr int64_t kPanelBytesPerStep = kSquareSize * kBytesPerStep;

// One thread's memory, by offsets in bytes. It starts with a square of sums.
struct Scratch {
  explicit Scratch(const AttentionShape& shape)
      : head_steps(divide_up(shape.head_size, kElementsPerStep)),
        key_steps(divide_up(shape.keys, kElementsPerStep)),
        score_stride(key_steps * kSquareSize + kFloatsPerCacheLine),
        rows(kSquareSize * kSquareSize * kWordBytes),
        scores(rows + kSquareSize * row_stride_for(head_steps)),
        weights(scores + kSquareSize * score_stride * kWordBytes),
        keys(weights + kSquareSize * row_stride_for(key_steps)),
        values(keys + key_steps * head_steps * kPanelBytesPerStep),
        size(values + divide_up(shape.value_size, kSquareSize) * key_steps * kPanelBytesPerStep) {}

  int64_t head_steps;
  int64_t key_steps;
  int64_t score_stride;  // in floats

  int64_t rows;
  int64_t scores;
  int64_t weights;
  int64_t keys;
  int64_t values;
  int64_t size;
};

class TiledHead {
 public:
  TiledHead(const AttentionShape& shape, const TiledAttentionOperands& operands, int64_t index,
            bool is_followed, int32_t worker)
      : shape_(shape),
        operands_(operands),
        batch_(index / shape.heads),
        head_(index % shape.heads),
        is_followed_(is_followed),
        scratch_(shape),
        memory_(operands.workspace + worker * scratch_.size) {
    make_key_panels();
    make_value_panels();
  }

  void attend(Range queries) const {
    float factors[kSquareSize];
    score(queries);
    weigh(queries, factors);
    mix(queries, factors);
  }

 private:
  template <typename T>
  T* at(int64_t offset) const {
    return reinterpret_cast<T*>(memory_ + offset);
  }

  uint32_t* key_panel(int64_t index) const {
    return at<uint32_t>(scratch_.keys + index * scratch_.head_steps * kPanelBytesPerStep);
  }

  uint32_t* value_panel(int64_t index) const {
    return at<uint32_t>(scratch_.values + index * scratch_.key_steps * kPanelBytesPerStep);
  }

  void gather(const NarrowInput& tensor, int64_t first_row, int64_t count, int64_t stride) const {
    gather_rows(
        {tensor, first_row * stride + head_ * shape_.head_size, count, shape_.head_size, stride},
        memory_ + scratch_.rows, row_stride_for(scratch_.head_steps));
  }

  // Past the last key a panel holds anything: those scores are hidden.
  void make_key_panels() const {
    for (int64_t key = 0; key < shape_.keys; key += kSquareSize) {
      const int64_t count = std::min(kSquareSize, shape_.keys - key);
      gather(operands_.key, batch_ * shape_.keys + key, count, shape_.key_stride);
      transpose(at<float>(scratch_.rows), count, scratch_.head_steps * kWordsPerStep,
                row_stride_for(scratch_.head_steps) / kWordBytes,
                reinterpret_cast<float*>(key_panel(key / kSquareSize)), kSquareSize);
    }
  }

  void make_value_panels() const {
    const int64_t corner = batch_ * shape_.keys * shape_.value_stride + head_ * shape_.value_size;
    for (int64_t column = 0; column < shape_.value_size; column += kSquareSize) {
      gather_panel({operands_.value, corner + column, shape_.keys,
                    std::min(kSquareSize, shape_.value_size - column), shape_.value_stride},
                   value_panel(column / kSquareSize));
    }
  }

  void score(Range queries) const {
    gather(operands_.query, batch_ * shape_.queries + queries.begin, queries.size(),
           shape_.query_stride);
    for (int64_t panel = 0; panel < scratch_.key_steps; ++panel) {
      unit_.multiply({.steps = scratch_.head_steps,
                      .rows = memory_ + scratch_.rows,
                      .row_count = queries.size(),
                      .row_stride = row_stride_for(scratch_.head_steps),
                      .panel = key_panel(panel),
                      .sums = at<float>(scratch_.scores) + panel * kSquareSize,
                      .sums_stride = scratch_.score_stride});
    }
  }

  // Each row's weights are still to be multiplied by its factor.
  void weigh(Range queries, float* factors) const {
    const auto mask_row = MINI_INFER_DISPATCH(mask_scores);
    const auto weigh_row = MINI_INFER_DISPATCH(weigh_scores);
    const int64_t padded_keys = scratch_.key_steps * kElementsPerStep;
    float* scores = at<float>(scratch_.scores);

    float largest[kSquareSize];
    for (int64_t i = 0; i < queries.size(); ++i) {
      largest[i] = mask_row(scores + i * scratch_.score_stride, shape_.keys, shape_.scale,
                            mask_of(queries.begin + i), shape_.mask_strides.key);
    }
    for (int64_t i = 0; i < queries.size(); ++i) {
      auto* weights = at<uint16_t>(scratch_.weights + i * row_stride_for(scratch_.key_steps));
      const float sum =
          weigh_row(scores + i * scratch_.score_stride, padded_keys, largest[i], weights);
      factors[i] = 1 / sum;
      if (is_followed_) {
        prefetch_next_head(queries.begin + i);
      }
      if (shape_.gives_zeros(sum, mask_of(queries.begin + i), shape_.keys)) {
        std::fill_n(weights, padded_keys, 0);
        factors[i] = 1;
      }
    }
  }

  void mix(Range queries, const float* factors) const {
    const int64_t first_row = batch_ * shape_.queries;
    const int64_t first_column = head_ * shape_.value_size;
    for (int64_t column = 0; column < shape_.value_size; column += kSquareSize) {
      unit_.multiply({.steps = scratch_.key_steps,
                      .rows = memory_ + scratch_.weights,
                      .row_count = queries.size(),
                      .row_stride = row_stride_for(scratch_.key_steps),
                      .panel = value_panel(column / kSquareSize),
                      .sums = at<float>(0),
                      .sums_stride = kSquareSize});
      MINI_INFER_DISPATCH(scale_square)(at<float>(0), queries.size(), factors);
      finish_sums({.data = at<float>(0),
                   .stride = kSquareSize,
                   .rows = {first_row + queries.begin, first_row + queries.end},
                   .columns = {first_column + column,
                               first_column + std::min(column + kSquareSize, shape_.value_size)},
                   .output_stride = shape_.heads * shape_.value_size},
                  {.output = operands_.output});
    }
  }

  // A head is a short piece of each row, which the processor does not foresee.
  void prefetch_next_head(int64_t row) const {
    const auto prefetch = [&](const NarrowInput& tensor, int64_t rows, int64_t stride,
                              int64_t size) {
      const int64_t bytes = tensor.element_bytes();
      const int64_t first = (batch_ * rows + std::min(row, rows)) * stride + (head_ + 1) * size;
      for (int64_t i = first * bytes; i < (first + size) * bytes; i += kCacheLineBytes) {
        __builtin_prefetch(static_cast<const std::byte*>(tensor.data) + i, 0, 2);
      }
    };
    prefetch(operands_.query, shape_.queries, shape_.query_stride, shape_.head_size);
    prefetch(operands_.key, shape_.keys, shape_.key_stride, shape_.head_size);
    prefetch(operands_.value, shape_.keys, shape_.value_stride, shape_.value_size);
  }

  const float* mask_of(int64_t query) const {
    return operands_.mask != nullptr
               ? operands_.mask + shape_.mask_strides.offset(batch_, head_, query)
               : nullptr;
  }

  const AttentionShape& shape_;
  const TiledAttentionOperands& operands_;
  int64_t batch_;
  int64_t head_;
  bool is_followed_;  // by the next head, on this thread
  Scratch scratch_;
  std::byte* memory_;
  MatrixUnit unit_;
};

}  // namespace

int64_t tiled_attention_workspace_bytes(const AttentionShape& shape, int32_t threads) {
  return Scratch(shape).size * threads;
}

void tiled_attention(const AttentionShape& shape, const TiledAttentionOperands& operands,
                     const Parallel& parallel) {
  const int64_t heads = shape.batch * shape.heads;
  const int64_t squares = divide_up(shape.queries, kSquareSize);
  const int64_t parts = shape.parts_per_head(squares, parallel.threads());

  parallel.for_each(heads * parts, [&](int64_t task, int32_t worker) {
    const TiledHead head(shape, operands, task / parts, heads >= 2 * parallel.threads(), worker);
    const Range own = part_of(squares, parts, task % parts);
    for (int64_t square = own.begin; square < own.end; ++square) {
      head.attend({square * kSquareSize, std::min((square + 1) * kSquareSize, shape.queries)});
    }
  });
}

}  // namespace mini_infer::cpu
#endif
