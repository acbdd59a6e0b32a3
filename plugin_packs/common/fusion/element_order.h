// Follows a tensor's elements through nodes that only rearrange or select them.
//
// Exporters split and merge attention heads in many ways. Comparing where the elements end up
// covers them all, which matching nodes would not.
#pragma once

#include "mini_infer/sdk.h"

namespace mini_infer::fusion {

// Where each element of a value, in row-major order, lies in a linear source tensor. It holds no
// shape, so a Reshape leaves it as it is.
class ElementOrder {
 public:
  // One of the nested loops that visit the source.
  struct Loop {
    sdk::Dim count;
    sdk::Dim stride;
  };
  using Loops = std::vector<Loop>;

  // The outermost loop comes first.
  explicit ElementOrder(const Loops& loops, sdk::Dim offset = 0);

  // A tensor's own order.
  static ElementOrder linear(const sdk::Shape& shape);

  // Whether `after` may be able to follow the node that makes this value.
  static bool follows(sdk::Value value);

  // The order of `value`, given that this is the order of its producer's first input.
  std::optional<ElementOrder> after(sdk::Value value) const;

  sdk::Dim offset() const { return offset_; }

  // Whether the two are the same at every size, but for their offsets.
  bool has_loops_of(const ElementOrder& other) const;

 private:
  // The loops that make up each axis of a shape, unless an axis would cut across them.
  std::optional<std::vector<Loops>> by_axis(const sdk::Shape& shape) const;

  Loops loops_;  // None has a count of 1, and no two neighbours could be one.
  sdk::Dim offset_;
};

}  // namespace mini_infer::fusion
