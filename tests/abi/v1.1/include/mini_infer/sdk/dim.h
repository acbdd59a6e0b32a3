// Sizes that may be known only at run time, with the arithmetic of integers.
#pragma once

#include <optional>
#include <vector>

#include "mini_infer/sdk/error.h"

namespace mini_infer::sdk {

// A number, or an expression over the model's open sizes, such as 2 * batch.
class Dim {
 public:
  Dim(int64_t number = 0) : dim_{number, nullptr} {}
  explicit Dim(mi_dim dim) : dim_(dim) {}

  mi_dim raw() const { return dim_; }

  std::optional<int64_t> number() const {
    return dim_.expression == nullptr ? std::optional(dim_.number) : std::nullopt;
  }

  // Whether the two are equal at every size. False does not mean that they differ.
  bool is(Dim other) const {
    return dim_.number == other.dim_.number && dim_.expression == other.dim_.expression;
  }

  int64_t lowest() const { return bounds().first; }
  int64_t highest() const { return bounds().second; }

  static Dim apply(mi_dim_op op, Dim a, Dim b) {
    mi_dim result{};
    detail::check(detail::host->graph->dim_apply(op, a.dim_, b.dim_, &result));
    return Dim(result);
  }

  friend Dim operator+(Dim a, Dim b) { return apply(MI_DIM_ADD, a, b); }
  friend Dim operator-(Dim a, Dim b) { return apply(MI_DIM_SUBTRACT, a, b); }
  friend Dim operator*(Dim a, Dim b) { return apply(MI_DIM_MULTIPLY, a, b); }
  friend Dim min(Dim a, Dim b) { return apply(MI_DIM_MIN, a, b); }
  friend Dim max(Dim a, Dim b) { return apply(MI_DIM_MAX, a, b); }

  // Unlike an integer's, these two round down.
  friend Dim operator/(Dim a, Dim b) { return apply(MI_DIM_DIVIDE, a, b); }
  friend Dim operator%(Dim a, Dim b) { return a - a / b * b; }

  Dim operator-() const { return 0 - *this; }
  Dim& operator+=(Dim other) { return *this = *this + other; }
  Dim& operator-=(Dim other) { return *this = *this - other; }
  Dim& operator*=(Dim other) { return *this = *this * other; }

 private:
  std::pair<int64_t, int64_t> bounds() const {
    std::pair<int64_t, int64_t> range;
    detail::host->graph->dim_bounds(dim_, &range.first, &range.second);
    return range;
  }

  mi_dim dim_;
};

// A comparison of dims. It is no bool, since its answer may have to wait for a run: give it to
// ShapeContext::require, or ask what is certain already.
struct Condition {
  mi_relation relation;
  Dim a;
  Dim b;

  bool always() const { return relation == MI_EQUAL ? a.is(b) : at_most(a, b); }
  bool never() const { return below(b, a) || (relation == MI_EQUAL && below(a, b)); }

 private:
  static bool both_symbolic(Dim x, Dim y) { return !x.number() && !y.number(); }

  static bool at_most(Dim x, Dim y) {
    return both_symbolic(x, y) ? (y - x).lowest() >= 0 : x.highest() <= y.lowest();
  }

  static bool below(Dim x, Dim y) {
    return both_symbolic(x, y) ? (y - x).lowest() > 0 : x.highest() < y.lowest();
  }
};

inline Condition operator==(Dim a, Dim b) {
  return {MI_EQUAL, a, b};
}

inline Condition operator<=(Dim a, Dim b) {
  return {MI_LESS_EQUAL, a, b};
}

inline Condition operator>=(Dim a, Dim b) {
  return b <= a;
}

inline Condition operator<(Dim a, Dim b) {
  return a + 1 <= b;
}

inline Condition operator>(Dim a, Dim b) {
  return b < a;
}

using Shape = std::vector<Dim>;

// Whether the two are equal at every size.
inline bool same_shape(const Shape& a, const Shape& b) {
  bool same = a.size() == b.size();
  for (size_t axis = 0; same && axis < a.size(); ++axis) {
    same = a[axis].is(b[axis]);
  }
  return same;
}

// The product of the dims in [first, last).
inline Dim product(const Shape& shape, size_t first, size_t last) {
  Dim result = 1;
  for (size_t axis = first; axis < last; ++axis) {
    result *= shape[axis];
  }
  return result;
}

inline Dim product(const Shape& shape) {
  return product(shape, 0, shape.size());
}

// The dims as numbers, if all of them are.
inline std::optional<std::vector<int64_t>> numbers(const Shape& shape) {
  std::vector<int64_t> result;
  for (const Dim& dim : shape) {
    if (!dim.number()) {
      return std::nullopt;
    }
    result.push_back(*dim.number());
  }
  return result;
}

namespace detail {

// Never empty, since a null pointer to elements means that they are unknown.
inline std::vector<mi_dim> raw_dims(const Shape& shape) {
  std::vector<mi_dim> raw(shape.size() + 1);
  for (size_t i = 0; i < shape.size(); ++i) {
    raw[i] = shape[i].raw();
  }
  return raw;
}

}  // namespace detail
}  // namespace mini_infer::sdk
