// ONNX's elementwise operators on Dims. A bool is 0 or 1.
#pragma once

#include "mini_infer/sdk/dim.h"

namespace mini_infer::onnx_ops::on_dims {

using sdk::Dim;

// Nothing where no Dim can express the answer.
using Result = std::optional<Dim>;

inline Result negate(Dim a) {
  return -a;
}

inline Result absolute(Dim a) {
  return a.lowest() >= 0 ? a : max(a, -a);
}

inline Result relu(Dim a) {
  return max(a, 0);
}

inline Result logical_not(Dim a) {
  return 1 - a;
}

inline Result add(Dim a, Dim b) {
  return a + b;
}

inline Result subtract(Dim a, Dim b) {
  return a - b;
}

inline Result multiply(Dim a, Dim b) {
  return a * b;
}

inline Result smaller(Dim a, Dim b) {
  return min(a, b);
}

inline Result larger(Dim a, Dim b) {
  return max(a, b);
}

// Rounds toward zero, where a Dim rounds down.
inline Result divide(Dim a, Dim b) {
  if (b.highest() < 0) {
    return divide(-a, -b);
  }
  if (b.lowest() < 0 || b.is(0)) {
    return std::nullopt;
  }
  return a.lowest() >= 0 ? a / b : max(a, 0) / b - max(-a, 0) / b;
}

// With the dividend's sign.
inline Result remainder(Dim a, Dim b) {
  const Result quotient = divide(a, b);
  return quotient ? Result(a - *quotient * b) : std::nullopt;
}

// With the divisor's sign.
inline Result modulo(Dim a, Dim b) {
  if (b.highest() < 0) {
    return -(-a % -b);
  }
  return b.lowest() < 0 || b.is(0) ? std::nullopt : Result(a % b);
}

inline Result less_or_equal(Dim a, Dim b) {
  const sdk::Condition condition = a <= b;
  if (condition.always() || condition.never()) {
    return condition.always() ? 1 : 0;
  }
  return min(max(b - a + 1, 0), 1);
}

inline Result greater_or_equal(Dim a, Dim b) {
  return less_or_equal(b, a);
}

inline Result greater(Dim a, Dim b) {
  return 1 - *less_or_equal(a, b);
}

inline Result less(Dim a, Dim b) {
  return greater(b, a);
}

inline Result differ(Dim a, Dim b) {
  return (a == b).never() ? Dim(1) : min(*absolute(a - b), 1);
}

inline Result equal(Dim a, Dim b) {
  return 1 - *differ(a, b);
}

inline Result select(Dim condition, Dim a, Dim b) {
  if (condition.number()) {
    return condition.is(0) ? b : a;
  }
  // The sum below would overflow on the way to a value such as INT64_MAX.
  for (const Dim choice : {a, b}) {
    if (choice.lowest() > INT32_MAX || choice.highest() < INT32_MIN) {
      return std::nullopt;
    }
  }
  return b + condition * (a - b);
}

}  // namespace mini_infer::onnx_ops::on_dims
