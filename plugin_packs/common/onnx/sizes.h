// What lets an operator's geometry be written once: as a template on Size, which is Dim in a shape
// rule and int64_t in a plugin.
#pragma once

#include <algorithm>
#include <vector>

#include "mini_infer/sdk/call.h"
#include "mini_infer/sdk/schema.h"

namespace mini_infer::onnx_ops {

using namespace sdk;
using std::max;
using std::min;

using Integers = std::vector<int64_t>;

// The divisor is positive.
inline int64_t floor_divide(int64_t a, int64_t b) {
  return a / b - (a % b < 0 ? 1 : 0);
}

inline Dim floor_divide(Dim a, Dim b) {
  return a / b;
}

template <class Size>
Size ceil_divide(Size a, int64_t b) {
  return floor_divide(a + (b - 1), b);
}

// Where the bounds cross, the upper one wins.
template <class Size>
Size clamp_size(Size value, Size lowest, Size highest) {
  return min(max(value, lowest), highest);
}

// Many lists were fields in early versions and became inputs later. The input is in host memory.
inline Integers input_or_field(const Call& call, int input, const Integers& field = {}) {
  return call.has_input(input) ? call.input(input).to_vector<int64_t>() : field;
}

// Whether the inputs from `first` on are the same in all runs at the same shapes. If so, and if
// they are on the host, a plugin may read them in configure. Otherwise it must wait for enqueue.
inline bool fixed_by_shapes(Node node, int first) {
  for (int index = first; index < node.input_count(); ++index) {
    const Value input = node.input(index);
    if (input && !input.is_constant() && !input.elements()) {
      return false;
    }
  }
  return true;
}

// Checks a list of axes, and returns them counted from the start.
inline std::vector<int> normalize_axes(const Integers& axes, int rank) {
  std::vector<int> result;
  for (const int64_t axis : axes) {
    const int normal = normalize_axis(axis, rank);
    require(std::count(result.begin(), result.end(), normal) == 0, "axis ", axis, " is repeated");
    result.push_back(normal);
  }
  return result;
}

// The same, with an empty list standing for every axis.
inline std::vector<int> axes_or_all(const Integers& axes, int rank) {
  std::vector<int> result = normalize_axes(axes, rank);
  for (int axis = 0; axes.empty() && axis < rank; ++axis) {
    result.push_back(axis);
  }
  return result;
}

// A linear tensor seen as [outer, length, inner].
struct AxisSplit {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

// The middle part is the axes in [first, last).
inline AxisSplit split_at(const Tensor& tensor, int first, int last) {
  return {tensor.size(0, first), tensor.size(first, last), tensor.size(last, tensor.rank())};
}

inline AxisSplit split_at(const Tensor& tensor, int64_t axis) {
  const int normal = normalize_axis(axis, tensor.rank());
  return split_at(tensor, normal, normal + 1);
}

}  // namespace mini_infer::onnx_ops
