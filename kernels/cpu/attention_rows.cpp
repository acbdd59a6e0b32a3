#include "kernels/cpu/attention_rows.h"

#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

// Rows are asked for so far ahead. The processor's own prefetcher is too timid for one core to
// read at the memory's speed.
constexpr int64_t kRowsAhead = 8;

// The tile's keys are `step` rows apart.
template <int kQueries, int kKeys>
HWY_INLINE void score_tile(const float* const* queries, const MatrixView& keys, int64_t first,
                           int64_t step, float scale, float* scores, int64_t score_stride) {
  const int64_t stride = keys.row_stride;
  const float* rows = keys.data + first * stride;
  Vector sums[kQueries * kKeys];
  HWY_UNROLL(16)
  for (int i = 0; i < kQueries * kKeys; ++i) {
    sums[i] = splat(0);
  }

  const auto add_columns = [&](int64_t column, auto read) HWY_ATTR {
    HWY_UNROLL(4)
    for (int key = 0; key < kKeys; ++key) {
      const Vector part = read(rows + key * step * stride + column);
      HWY_UNROLL(4)
      for (int query = 0; query < kQueries; ++query) {
        add_product(sums[query * kKeys + key], read(queries[query] + column), part);
      }
    }
  };

  int64_t column = 0;
  for (; column + kFloatsPerCacheLine <= keys.columns; column += kFloatsPerCacheLine) {
    HWY_UNROLL(4)
    for (int key = 0; key < kKeys; ++key) {
      __builtin_prefetch(rows + (key * step + kRowsAhead) * stride + column);
    }
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kFloatsPerCacheLine; i += kLanes) {
      add_columns(column + i, [](const float* from) HWY_ATTR { return load(from); });
    }
  }
  for (; column < keys.columns; column += kLanes) {
    add_columns(column, [&](const float* from)
                            HWY_ATTR { return load_up_to(from, keys.columns - column); });
  }

  HWY_UNROLL(16)
  for (int i = 0; i < kQueries * kKeys; ++i) {
    scores[i / kKeys * score_stride + first + i % kKeys * step] = scale * sum_of_lanes(sums[i]);
  }
}

template <int kQueries>
void score_rows(const float* const* queries, const MatrixView& keys, float scale, float* scores,
                int64_t score_stride) {
  // Several streams come from memory faster than one.
  constexpr int kKeys = kQueries < 4 ? 4 : 2;
  const int64_t step = keys.rows / kKeys;
  for (int64_t key = 0; key < step; ++key) {
    score_tile<kQueries, kKeys>(queries, keys, key, step, scale, scores, score_stride);
  }
  for (int64_t key = kKeys * step; key < keys.rows; ++key) {
    score_tile<kQueries, 1>(queries, keys, key, 0, scale, scores, score_stride);
  }
}

// Only a single vector may be partly filled.
template <int kQueries, int kVectors>
HWY_INLINE void mix_tile(const MatrixView& weights, const MatrixView& values, int64_t first,
                         float* output) {
  const int64_t count = kVectors == 1 ? values.columns - first : kLanes;
  const auto place = [&](int i) {
    return output + i / kVectors * values.columns + first + i % kVectors * kLanes;
  };

  Vector sums[kQueries * kVectors];
  HWY_UNROLL(16)
  for (int i = 0; i < kQueries * kVectors; ++i) {
    sums[i] = load_up_to(place(i), count);
  }

  const int64_t ahead = values.rows * values.row_stride;
  const float* row = values.data + first;
  for (int64_t key = 0; key < values.rows; ++key, row += values.row_stride) {
    HWY_UNROLL(4)
    for (int64_t i = 0; i < kVectors * kLanes; i += kFloatsPerCacheLine) {
      __builtin_prefetch(row + ahead + i);
    }
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const Vector part = load_up_to(row + v * kLanes, count);
      HWY_UNROLL(4)
      for (int query = 0; query < kQueries; ++query) {
        add_product(sums[query * kVectors + v],
                    splat(weights.data[query * weights.row_stride + key]), part);
      }
    }
  }

  HWY_UNROLL(16)
  for (int i = 0; i < kQueries * kVectors; ++i) {
    store_up_to(sums[i], place(i), count);
  }
}

template <int kQueries>
void mix_rows(const MatrixView& weights, const MatrixView& values, float* output) {
  constexpr int kVectors = kQueries < 4 ? 4 : kPanelVectors;
  int64_t column = 0;
  for (; column + kVectors * kLanes <= values.columns; column += kVectors * kLanes) {
    mix_tile<kQueries, kVectors>(weights, values, column, output);
  }
  for (; column < values.columns; column += kLanes) {
    mix_tile<kQueries, 1>(weights, values, column, output);
  }
}

}  // namespace

void score_keys(std::span<const float* const> queries, const MatrixView& keys, float scale,
                float* scores, int64_t score_stride) {
  constexpr std::array kByCount = {score_rows<1>, score_rows<2>, score_rows<3>, score_rows<4>};
  kByCount[queries.size() - 1](queries.data(), keys, scale, scores, score_stride);
}

int64_t fill_where(const bool* condition, int64_t count, float number, float* row) {
  constexpr hn::Rebind<uint8_t, Floats> kBytes;
  constexpr hn::Rebind<int32_t, Floats> kIntegers;
  const auto* bytes = reinterpret_cast<const uint8_t*>(condition);

  auto total = hn::Zero(kIntegers);
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto flags = hn::PromoteTo(kIntegers, load_lanes(kBytes, bytes + i, count - i));
    const auto holds = hn::RebindMask(kFloats, hn::Gt(flags, hn::Zero(kIntegers)));
    const Vector filled = hn::IfThenElse(holds, splat(number), load_up_to(row + i, count - i));
    store_up_to(filled, row + i, count - i);
    total = hn::Add(total, flags);
  }
  return hn::GetLane(hn::SumOfLanes(kIntegers, total));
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

void mix_values(const MatrixView& weights, const MatrixView& values, float* output) {
  constexpr std::array kByCount = {mix_rows<1>, mix_rows<2>, mix_rows<3>, mix_rows<4>};
  kByCount[weights.rows - 1](weights, values, output);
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

void score_keys(std::span<const float* const> queries, const MatrixView& keys, float scale,
                float* scores, int64_t score_stride) {
  MINI_INFER_DISPATCH(score_keys)(queries, keys, scale, scores, score_stride);
}

int64_t fill_where(const bool* condition, int64_t count, float number, float* row) {
  return MINI_INFER_DISPATCH(fill_where)(condition, count, number, row);
}

float exponentiate_scores(float* scores, int64_t count, const ScoreTerms& terms) {
  return MINI_INFER_DISPATCH(exponentiate_scores)(scores, count, terms);
}

void mix_values(const MatrixView& weights, const MatrixView& values, float* output) {
  MINI_INFER_DISPATCH(mix_values)(weights, values, output);
}

void scale_row(float* row, int64_t count, float factor) {
  MINI_INFER_DISPATCH(scale_row)(row, count, factor);
}

}  // namespace mini_infer::cpu
#endif
