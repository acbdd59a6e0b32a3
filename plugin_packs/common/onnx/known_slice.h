#pragma once

#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/slice.h"

namespace mini_infer::onnx_ops {

// What a Slice takes of each axis, if the graph's shapes decide that.
inline std::optional<std::vector<SliceAxis<Dim>>> known_slice(Node slice) {
  const auto param = slice.param<SliceParam>();
  const auto bounds = [&](int input, const Integers& field) -> std::optional<Shape> {
    return slice.input(input) ? slice.input(input).elements() : Shape(field.begin(), field.end());
  };

  const auto starts = bounds(SliceParam::kStarts, param.starts);
  const auto ends = bounds(SliceParam::kEnds, param.ends);
  const auto axes = constant_list(slice, SliceParam::kAxes, param.axes);
  const auto steps = constant_list(slice, SliceParam::kSteps);
  if (!starts || !ends || !axes || !steps) {
    return std::nullopt;
  }
  return resolve_slice(slice.input(0).shape(), *starts, *ends, *axes, *steps);
}

}  // namespace mini_infer::onnx_ops
