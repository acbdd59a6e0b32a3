// What this pack's shape rules share.
#pragma once

#include "plugin_packs/common/cpu/plugin.h"

namespace mini_infer::cpu_packs {

// The integer that an input holds, unless only a run can tell.
inline std::optional<Dim> known_integer(const ShapeContext& node, int input) {
  require_type(node, input, TypeClass::kIndex);
  require_scalar(node, input);
  const auto elements = node.integer_contents(input);
  return elements ? std::optional(elements->at(0)) : std::nullopt;
}

// The same for a size, with a late dim where only a run can tell.
inline Dim size_from(ShapeContext& node, int input, int64_t smallest = 0) {
  const std::optional<Dim> size = known_integer(node, input);
  if (!size) {
    return node.late_dim();
  }
  node.require(*size >= smallest, "'", node.input(input).name(), "' must be at least ", smallest);
  return *size;
}

// The sizes that an input lists, unless only a run can tell.
inline std::optional<Shape> known_sizes(const ShapeContext& node, int input, Dim count) {
  require_type(node, input, TypeClass::kIndex);
  require_vector(node, input, count, "axis");
  std::optional<Shape> sizes = node.integer_contents(input);
  for (const Dim& size : sizes.value_or(Shape())) {
    node.require(size >= 0, "'", node.input(input).name(), "' holds a negative size");
  }
  return sizes;
}

// The length of a list on which an output's rank depends.
inline int fixed_length(Node node, int input, int shortest, int longest) {
  require_rank(node, input, 1);
  const int64_t length = node.input(input).dim(0).number().value_or(-1);
  require(shortest <= length && length <= longest, "'", node.input(input).name(),
          "' must have a fixed length, from ", shortest, " to ", longest);
  return static_cast<int>(length);
}

}  // namespace mini_infer::cpu_packs
