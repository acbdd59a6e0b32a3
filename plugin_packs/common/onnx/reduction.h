// The operators that work along axes: Reduce*, ArgMax, ArgMin, CumSum and TopK.
#pragma once

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

// The axes are a field in early versions, and input 1 in later ones.
struct ReduceParam {
  Integers axes;
  bool keepdims = true;
  bool noop_with_empty_axes = false;

  void fields(Fields& field) {
    field("axes", axes);
    field("keepdims", keepdims);
    field("noop_with_empty_axes", noop_with_empty_axes);
  }

  // For each axis, whether it is reduced. Where none is, ReduceL2 and its like still apply the
  // rest of their formula to each element.
  std::vector<bool> reduced(const Integers& given, int rank) const {
    std::vector<bool> flags(rank, given.empty() && !noop_with_empty_axes);
    for (const int64_t axis : given) {
      flags[normalize_axis(axis, rank)] = true;
    }
    return flags;
  }

  // Input 1 must be in host memory.
  std::vector<bool> reduced(const Call& call) const {
    return reduced(input_or_field(call, 1, axes), call.input(0).rank());
  }
};

// A Reduce node's flags as above, unless a run decides them.
inline std::optional<std::vector<bool>> known_reduced_axes(Node node) {
  const auto param = node.param<ReduceParam>();
  std::optional<Integers> axes = param.axes;
  if (const Value input = node.input(1)) {
    const auto elements = product(input.shape()).is(0) ? Shape() : input.elements();
    axes = elements ? numbers(*elements) : std::nullopt;
  }
  if (!axes) {
    return std::nullopt;
  }
  return param.reduced(*axes, node.input(0).rank());
}

struct ArgExtremumParam {
  int64_t axis = 0;
  bool keepdims = true;
  bool select_last_index = false;

  void fields(Fields& field) {
    field("axis", axis);
    field("keepdims", keepdims);
    field("select_last_index", select_last_index);
  }
};

// For CumSum and CumProd. The axis is input 1.
struct CumulativeParam {
  bool exclusive = false;
  bool reverse = false;

  void fields(Fields& field) {
    field("exclusive", exclusive);
    field("reverse", reverse);
  }
};

struct TopKParam {
  int64_t axis = -1;
  bool largest = true;
  bool sorted = true;
  std::optional<int64_t> k;  // Input 1 from version 10.

  void fields(Fields& field) {
    field("axis", axis);
    field("largest", largest);
    field("sorted", sorted);
    field("k", k);
  }
};

}  // namespace mini_infer::onnx_ops
