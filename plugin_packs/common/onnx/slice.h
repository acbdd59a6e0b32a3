// Slice: from its starts, ends and steps to the elements that it takes.
#pragma once

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

// These are inputs from version 10, where steps follow them.
struct SliceParam {
  enum Input { kData, kStarts, kEnds, kAxes, kSteps };

  Integers starts;
  Integers ends;
  Integers axes;

  void fields(Fields& field) {
    field("starts", starts);
    field("ends", ends);
    field("axes", axes);
  }
};

// The elements start + i * step, for i in [0, count).
template <class Size>
struct SliceAxis {
  Size start;
  int64_t step;
  Size count;
};

// Further than any tensor reaches, yet safe to add to. Exporters write INT64_MAX and INT64_MIN.
inline constexpr int64_t kFarIndex = int64_t{1} << 60;

// Counts an index from the start, and clamps it.
inline int64_t slice_bound(int64_t index, int64_t size, int64_t lowest, int64_t highest) {
  return clamp_size(index < 0 ? index + size : index, lowest, highest);
}

inline Dim slice_bound(Dim index, Dim size, Dim lowest, Dim highest) {
  if (index.lowest() >= kFarIndex) {
    return highest;
  }
  if (index.highest() <= -kFarIndex) {
    return min(lowest, highest);
  }
  const Dim is_negative = index.lowest() >= 0   ? Dim(0)
                          : index.highest() < 0 ? Dim(1)
                                                : clamp_size<Dim>(-index, 0, 1);
  return clamp_size(index + is_negative * size, lowest, highest);
}

template <class Size>
SliceAxis<Size> slice_axis(Size size, Size start, Size end, int64_t step) {
  require(step != 0, "a step is 0");
  step = clamp_size(step, -kFarIndex, kFarIndex);

  if (step > 0) {
    start = slice_bound(start, size, 0, size);
    end = slice_bound(end, size, 0, size);
    return {start, step, ceil_divide(max(end - start, Size(0)), step)};
  }
  start = slice_bound(start, size, 0, size - 1);
  end = slice_bound(end, size, -1, size - 1);
  return {start, step, ceil_divide(max(start - end, Size(0)), -step)};
}

// An entry for every axis of the input. `axes` and `steps` may be empty.
template <class Size>
std::vector<SliceAxis<Size>> resolve_slice(const std::vector<Size>& shape,
                                           const std::vector<Size>& starts,
                                           const std::vector<Size>& ends, Integers axes,
                                           const Integers& steps) {
  const size_t count = starts.size();
  for (size_t i = axes.empty() ? 0 : count; i < count; ++i) {
    axes.push_back(static_cast<int64_t>(i));
  }
  require(ends.size() == count && axes.size() == count && (steps.empty() || steps.size() == count),
          "starts, ends, axes and steps must have the same length");

  std::vector<SliceAxis<Size>> result;
  result.reserve(shape.size());
  for (const Size& size : shape) {
    result.push_back({0, 1, size});
  }
  const std::vector<int> sliced = normalize_axes(axes, static_cast<int>(shape.size()));
  for (size_t i = 0; i < count; ++i) {
    SliceAxis<Size>& axis = result[sliced[i]];
    axis = slice_axis(axis.count, starts[i], ends[i], steps.empty() ? 1 : steps[i]);
  }
  return result;
}

// All inputs but the first must be in host memory. See fixed_by_shapes for when they may be read.
inline std::vector<SliceAxis<int64_t>> resolve_slice(const SliceParam& param, const Call& call) {
  auto axes = resolve_slice(call.input(0).dims().to_vector(),
                            input_or_field(call, SliceParam::kStarts, param.starts),
                            input_or_field(call, SliceParam::kEnds, param.ends),
                            input_or_field(call, SliceParam::kAxes, param.axes),
                            input_or_field(call, SliceParam::kSteps));
  for (SliceAxis<int64_t>& axis : axes) {
    // A step that is never taken may be huge, and would overflow a stride.
    axis.step = axis.count > 1 ? axis.step : 1;
  }
  return axes;
}

}  // namespace mini_infer::onnx_ops
