#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace mini_infer::cpu {

// One number for each operand of a loop, in elements. The output comes first.
inline constexpr int kMaxOperands = 4;
using PerOperand = std::array<int64_t, kMaxOperands>;

struct LoopAxis {
  int64_t size = 1;
  PerOperand strides{};
};

// A walk over several tensors at once, in the order in which the output lies in memory.
class StridedLoop {
 public:
  static constexpr int kMaxAxes = 64;

  // A single step.
  StridedLoop() : StridedLoop(std::vector<LoopAxis>()) {}

  // The axes may come in any order. Those that are contiguous in every operand become one.
  explicit StridedLoop(const std::vector<LoopAxis>& axes);

  int64_t size() const { return size_; }

  // The innermost comes first, and there is at least one.
  const std::vector<LoopAxis>& axes() const { return axes_; }

  // Whether the operand's offset at step i is always i, or always 0.
  bool is_dense(int operand) const;
  bool is_uniform(int operand) const;

  // Calls visit(offsets, count) for each run along the innermost axis within steps [begin, end).
  template <typename Visit>
  void for_each_run(int64_t begin, int64_t end, Visit visit) const {
    std::array<int64_t, kMaxAxes> index;
    PerOperand offsets = seek(begin, index.data());

    while (begin < end) {
      const int64_t count = std::min(axes_[0].size - index[0], end - begin);
      visit(offsets, count);
      begin += count;

      move(offsets, 0, -index[0]);
      index[0] = 0;
      for (size_t axis = 1; axis < axes_.size(); ++axis) {
        if (++index[axis] < axes_[axis].size) {
          move(offsets, axis, 1);
          break;
        }
        move(offsets, axis, 1 - index[axis]);
        index[axis] = 0;
      }
    }
  }

 private:
  PerOperand seek(int64_t step, int64_t* index) const;

  void move(PerOperand& offsets, size_t axis, int64_t steps) const {
#pragma GCC unroll 4
    for (int operand = 0; operand < kMaxOperands; ++operand) {
      offsets[operand] += steps * axes_[axis].strides[operand];
    }
  }

  std::vector<LoopAxis> axes_;
  int64_t size_ = 1;
};

}  // namespace mini_infer::cpu
