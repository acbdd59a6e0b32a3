// Takes host tensors apart along an axis, and puts them together, for Loop and Scan.
#pragma once

#include "host/planner/control.h"

namespace mini_infer {

// The slice at an index, without the axis.
Tensor slice_of(const Tensor& tensor, int axis, int64_t index);

class Stack {
 public:
  explicit Stack(MemoryBudget budget) : budget_(std::move(budget)) {}

  bool empty() const { return count_ == 0; }

  // Copies the slice. All must have the same type and shape.
  void push(const Tensor& slice);

  // With slices of zeros after the last, up to this many.
  Tensor finish(Control::Axis along, int64_t count = 0) const;

 private:
  MemoryBudget budget_;
  MemoryBudget::Charge charge_;
  DataType dtype_ = DataType::kUndefined;
  Shape shape_;
  int64_t count_ = 0;
  std::vector<std::byte> bytes_;
};

}  // namespace mini_infer
