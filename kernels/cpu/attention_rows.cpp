#include "kernels/cpu/attention_rows.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

template <int kKeys>
HWY_INLINE void score_some(const float* query, const MatrixView& keys, int64_t first, float scale,
                           float* scores) {
  const float* rows = keys.data + first * keys.row_stride;
  Vector sums[kKeys];
  set_all(sums, splat(0));

  for (int64_t i = 0; i < keys.columns; i += kLanes) {
    const Vector part = load_up_to(query + i, keys.columns - i);
    HWY_UNROLL(4)
    for (int key = 0; key < kKeys; ++key) {
      add_product(sums[key], part, load_up_to(rows + key * keys.row_stride + i, keys.columns - i));
    }
  }

  HWY_UNROLL(4)
  for (int key = 0; key < kKeys; ++key) {
    scores[first + key] = scale * sum_of_lanes(sums[key]);
  }
}

// Only a single vector may be partly filled.
template <int kVectors>
HWY_INLINE void mix_columns(const float* weights, const MatrixView& values, int64_t first,
                            float* output) {
  const int64_t count = kVectors == 1 ? values.columns - first : kLanes;
  Vector sums[kVectors];
  set_all(sums, splat(0));

  const float* row = values.data + first;
  for (int64_t key = 0; key < values.rows; ++key, row += values.row_stride) {
    const Vector weight = splat(weights[key]);
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) {
      add_product(sums[v], weight, load_up_to(row + v * kLanes, count));
    }
  }

  HWY_UNROLL(8)
  for (int v = 0; v < kVectors; ++v) {
    store_up_to(sums[v], output + first + v * kLanes, count);
  }
}

}  // namespace

void score_keys(const float* query, const MatrixView& keys, float scale, float* scores) {
  constexpr int kTogether = 4;
  int64_t key = 0;
  for (; key + kTogether <= keys.rows; key += kTogether) {
    score_some<kTogether>(query, keys, key, scale, scores);
  }
  for (; key < keys.rows; ++key) {
    score_some<1>(query, keys, key, scale, scores);
  }
}

float exponentiate_scores(float* scores, int64_t count, const ScoreTerms& terms) {
  constexpr float kMasked = -std::numeric_limits<float>::infinity();
  const auto [mask, mask_stride, soft_cap, sink] = terms;

  Vector largest = splat(sink != nullptr ? *sink : kMasked);
  for (int64_t i = 0; i < count; i += kLanes) {
    Vector score = load(scores + i);
    if (soft_cap > 0) {
      score = hn::Mul(tanh(hn::Div(score, splat(soft_cap))), splat(soft_cap));
    }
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
  return sum_of_lanes(sum) + (sink != nullptr ? std::exp(*sink - hn::GetLane(largest)) : 0);
}

void mix_values(const float* weights, const MatrixView& values, float* output) {
  constexpr int kTogether = std::min<int>(8, 64 / kLanes);
  int64_t column = 0;
  for (; column + kTogether * kLanes <= values.columns; column += kTogether * kLanes) {
    mix_columns<kTogether>(weights, values, column, output);
  }
  for (; column < values.columns; column += kLanes) {
    mix_columns<1>(weights, values, column, output);
  }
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

void score_keys(const float* query, const MatrixView& keys, float scale, float* scores) {
  MINI_INFER_DISPATCH(score_keys)(query, keys, scale, scores);
}

float exponentiate_scores(float* scores, int64_t count, const ScoreTerms& terms) {
  return MINI_INFER_DISPATCH(exponentiate_scores)(scores, count, terms);
}

void mix_values(const float* weights, const MatrixView& values, float* output) {
  MINI_INFER_DISPATCH(mix_values)(weights, values, output);
}

void scale_row(float* row, int64_t count, float factor) {
  MINI_INFER_DISPATCH(scale_row)(row, count, factor);
}

}  // namespace mini_infer::cpu
#endif
