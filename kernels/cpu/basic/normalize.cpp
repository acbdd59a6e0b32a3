#include "kernels/cpu/basic/normalize.h"

#include <cmath>
#include <limits>

#include "kernels/cpu/sizes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/basic/normalize.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mini_infer::cpu::HWY_NAMESPACE {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// With `filler` in the lanes past the end.
HWY_INLINE Vector load_or(const float* from, int64_t count, Vector filler) {
  return HWY_LIKELY(count >= kLanes)
             ? load(from)
             : hn::IfThenElse(hn::FirstN(kFloats, count), load_first(from, count), filler);
}

// Adds up term(i, rest) over the vectors of a row. A sum in floats loses accuracy as it grows, so
// it is moved into a double now and then.
template <typename Term>
HWY_INLINE double add_up(int64_t count, Term term) {
  constexpr int64_t kStretch = 128 * kLanes;
  double total = 0;
  for (int64_t begin = 0; begin < count; begin += kStretch) {
    const int64_t end = std::min(begin + kStretch, count);
    Vector even = splat(0);
    Vector odd = splat(0);
    int64_t i = begin;
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      even = hn::Add(even, term(i, kLanes));
      odd = hn::Add(odd, term(i + kLanes, kLanes));
    }
    for (; i < end; i += kLanes) {
      even = hn::Add(even, term(i, end - i));
    }
    total += sum_of_lanes(hn::Add(even, odd));
  }
  return total;
}

// The largest of sign * value.
HWY_INLINE float largest(const float* values, int64_t count, float sign) {
  Vector best = splat(-kInfinity);
  auto has_nan = hn::FirstN(kFloats, 0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector x = hn::Mul(load_or(values + i, count - i, splat(-sign * kInfinity)), splat(sign));
    has_nan = hn::Or(has_nan, hn::IsNaN(x));
    best = hn::Max(best, x);
  }
  return hn::AllFalse(kFloats, has_nan) ? max_of_lanes(best) : NAN;
}

}  // namespace

float sum_of(const float* values, int64_t count) {
  return static_cast<float>(add_up(
      count, [&](int64_t i, int64_t rest) HWY_ATTR { return load_up_to(values + i, rest); }));
}

float max_of(const float* values, int64_t count) {
  return largest(values, count, 1);
}

float min_of(const float* values, int64_t count) {
  return -largest(values, count, -1);
}

void normalize_row(const RowNorm<float>& norm, int64_t row) {
  const int64_t length = norm.length;
  const float* x = norm.input + row * length;
  float* output = norm.output + row * length;

  if (norm.residual != nullptr) {
    const float* residual = norm.residual + row * length;
    float* sum = norm.sum != nullptr ? norm.sum + row * length : output;
    for (int64_t i = 0; i < length; i += kLanes) {
      const int64_t rest = length - i;
      store_up_to(hn::Add(load_up_to(x + i, rest), load_up_to(residual + i, rest)), sum + i, rest);
    }
    x = sum;
  }

  // The variance is taken around the mean, since E[x^2] - E[x]^2 cancels when values are large.
  const float mean = norm.centered ? sum_of(x, length) / static_cast<float>(length) : 0;
  const Vector means = splat(mean);
  const double squares = add_up(length, [&](int64_t i, int64_t rest) HWY_ATTR {
    const Vector deviation = hn::Sub(load_or(x + i, rest, means), means);
    return hn::Mul(deviation, deviation);
  });
  const float inverse = 1 / std::sqrt(static_cast<float>(squares / length) + norm.epsilon);

  if (norm.means != nullptr) {
    norm.means[row] = mean;
  }
  if (norm.inverse_deviations != nullptr) {
    norm.inverse_deviations[row] = inverse;
  }

  if (norm.channels != 0) {
    for (int64_t begin = 0; begin < length; begin += norm.channel_length) {
      const int64_t channel = (row * length + begin) / norm.channel_length % norm.channels;
      const Vector scale = splat(inverse * norm.scale[channel]);
      const Vector bias = splat(norm.bias[channel]);
      const int64_t end = begin + norm.channel_length;
      for (int64_t i = begin; i < end; i += kLanes) {
        const Vector centered = hn::Sub(load_up_to(x + i, end - i), means);
        store_up_to(hn::MulAdd(centered, scale, bias), output + i, end - i);
      }
    }
    return;
  }

  const float* scale = norm.scale;
  const float* bias = norm.bias;
  for (int64_t i = 0; i < length; i += kLanes) {
    const int64_t rest = length - i;
    const Vector unit = hn::Mul(hn::Sub(load_up_to(x + i, rest), means), splat(inverse));
    store_up_to(hn::MulAdd(unit, scale != nullptr ? load_up_to(scale + i, rest) : splat(1),
                           bias != nullptr ? load_up_to(bias + i, rest) : splat(0)),
                output + i, rest);
  }
}

// For the logarithm the maxima, whose weights are 1, are counted apart: they would swamp the rest.
void softmax_row(int64_t length, bool logarithm, const float* input, float* output) {
  const Vector top = splat(max_of(input, length));
  int64_t maxima = 0;
  const double total = add_up(length, [&](int64_t i, int64_t rest) HWY_ATTR {
    const Vector shifted = hn::Sub(load_or(input + i, rest, splat(-kInfinity)), top);
    const Vector weight = exp_nonpositive(shifted);
    store_up_to(logarithm ? shifted : weight, output + i, rest);
    if (!logarithm) {
      return weight;
    }
    const auto is_maximum = hn::Eq(shifted, splat(0));
    maxima += hn::CountTrue(kFloats, is_maximum);
    return hn::IfThenZeroElse(is_maximum, weight);
  });

  const Vector factor = splat(logarithm ? 1 : 1 / static_cast<float>(total));
  const Vector offset = splat(logarithm ? -std::log1p(total + (maxima - 1)) : 0);
  for (int64_t i = 0; i < length; i += kLanes) {
    const int64_t rest = length - i;
    store_up_to(hn::MulAdd(load_up_to(output + i, rest), factor, offset), output + i, rest);
  }
}

// Each lane is a softmax of its own, whose elements are view.inner apart.
void softmax_columns(const AxisView& view, int64_t columns, bool logarithm, const float* input,
                     float* output) {
  const int64_t end = view.length * view.inner;
  for (int64_t column = 0; column < columns; column += kLanes) {
    const int64_t rest = columns - column;
    const float* from = input + column;
    float* to = output + column;

    Vector top = splat(-kInfinity);
    for (int64_t i = 0; i < end; i += view.inner) {
      top = hn::Max(top, load_up_to(from + i, rest));
    }

    Vector total = splat(0);
    Vector other_maxima = splat(-1);
    for (int64_t i = 0; i < end; i += view.inner) {
      const Vector shifted = hn::Sub(load_up_to(from + i, rest), top);
      const Vector weight = exp_nonpositive(shifted);
      store_up_to(logarithm ? shifted : weight, to + i, rest);
      const auto is_apart = hn::Eq(shifted, splat(logarithm ? 0 : 1));
      total = hn::Add(total, hn::IfThenZeroElse(is_apart, weight));
      other_maxima = hn::Add(other_maxima, hn::IfThenElseZero(is_apart, splat(1)));
    }

    float offsets[kLanes];
    store(hn::Add(total, other_maxima), offsets);
    for (float& offset : offsets) {
      offset = logarithm ? -std::log1p(offset) : 0;
    }
    const Vector factor = logarithm ? splat(1) : hn::Div(splat(1), total);
    for (int64_t i = 0; i < end; i += view.inner) {
      store_up_to(hn::MulAdd(load_up_to(to + i, rest), factor, load(offsets)), to + i, rest);
    }
  }
}

}  // namespace mini_infer::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace mini_infer::cpu {
namespace {

int64_t rows_per_task(int64_t length) {
  constexpr int64_t kElementsPerTask = 4096;
  return kElementsPerTask / std::max<int64_t>(length, 1);
}

}  // namespace

void normalize_rows(const RowNorm<float>& norm, const Parallel& parallel) {
  const auto normalize = MINI_INFER_DISPATCH(normalize_row);
  parallel.for_ranges(norm.rows, rows_per_task(norm.length), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      normalize(norm, row);
    }
  });
}

void softmax(const AxisView& view, bool logarithm, const float* input, float* output,
             const Parallel& parallel) {
  constexpr int64_t kColumns = 64;
  const auto of_row = MINI_INFER_DISPATCH(softmax_row);
  const auto of_columns = MINI_INFER_DISPATCH(softmax_columns);

  const int64_t strips = divide_up(view.inner, kColumns);
  const int64_t grain = rows_per_task(view.length * std::min(view.inner, kColumns));
  parallel.for_ranges(view.outer * strips, grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      if (view.inner == 1) {
        of_row(view.length, logarithm, input + task * view.length, output + task * view.length);
        continue;
      }
      const int64_t column = task % strips * kColumns;
      const int64_t offset = task / strips * view.length * view.inner + column;
      of_columns(view, std::min(kColumns, view.inner - column), logarithm, input + offset,
                 output + offset);
    }
  });
}

float sum_of(const float* values, int64_t count) {
  return MINI_INFER_DISPATCH(sum_of)(values, count);
}

float max_of(const float* values, int64_t count) {
  return MINI_INFER_DISPATCH(max_of)(values, count);
}

float min_of(const float* values, int64_t count) {
  return MINI_INFER_DISPATCH(min_of)(values, count);
}

}  // namespace mini_infer::cpu
#endif
