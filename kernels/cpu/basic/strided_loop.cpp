#include "kernels/cpu/basic/strided_loop.h"

namespace mini_infer::cpu {
namespace {

bool continues(const LoopAxis& inner, const LoopAxis& outer) {
  for (int operand = 0; operand < kMaxOperands; ++operand) {
    if (outer.strides[operand] != inner.strides[operand] * inner.size) {
      return false;
    }
  }
  return true;
}

}  // namespace

StridedLoop::StridedLoop(const std::vector<LoopAxis>& axes) {
  std::vector<LoopAxis> sorted;
  for (const LoopAxis& axis : axes) {
    size_ *= axis.size;
    if (axis.size > 1) {
      const auto is_outer = [&](const LoopAxis& other) {
        return other.strides[0] > axis.strides[0];
      };
      sorted.insert(std::find_if(sorted.begin(), sorted.end(), is_outer), axis);
    }
  }

  for (const LoopAxis& axis : sorted) {
    if (!axes_.empty() && continues(axes_.back(), axis)) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) {
    axes_.push_back({1, {1, 1, 1, 1}});
  }
}

bool StridedLoop::is_dense(int operand) const {
  int64_t stride = 1;
  for (const LoopAxis& axis : axes_) {
    if (axis.strides[operand] != stride) {
      return false;
    }
    stride *= axis.size;
  }
  return true;
}

bool StridedLoop::is_uniform(int operand) const {
  return std::all_of(axes_.begin(), axes_.end(),
                     [&](const LoopAxis& axis) { return axis.strides[operand] == 0; });
}

PerOperand StridedLoop::seek(int64_t step, int64_t* index) const {
  PerOperand offsets{};
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    index[axis] = step % axes_[axis].size;
    step /= axes_[axis].size;
    move(offsets, axis, index[axis]);
  }
  return offsets;
}

}  // namespace mini_infer::cpu
