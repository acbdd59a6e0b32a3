#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "kernels/cpu/sizes.h"

namespace mini_infer::cpu {

// Where the left operand of a product lies, in elements. Its rows start at the points of a grid,
// and each is a list of equally long segments. That describes a matrix, and also the windows of a
// convolution over a channels-last image.
struct RowGrid {
  static constexpr int64_t kOneSegment[] = {0};

  static RowGrid matrix(int64_t rows, int64_t depth, int64_t stride) {
    return {{1, 1, 1, rows}, {0, 0, 0, stride}, kOneSegment, depth};
  }

  int64_t rows() const { return counts[0] * counts[1] * counts[2] * counts[3]; }
  int64_t segments() const { return std::ssize(segment_offsets); }
  int64_t depth() const { return segments() * segment_length; }

  // Calls visit(offset) with the start of each row.
  template <typename Visit>
  void for_each_row(Range range, Visit visit) const {
    for (int64_t row = range.begin; row < range.end;) {
      int64_t offset = 0;
      int64_t rest = row;
      for (int axis = 3; axis >= 0 && rest > 0; --axis) {
        offset += rest % counts[axis] * strides[axis];
        rest /= counts[axis];
      }
      const int64_t end_of_line = std::min(range.end, round_up(row + 1, counts[3]));
      for (; row < end_of_line; ++row, offset += strides[3]) {
        visit(offset);
      }
    }
  }

  std::array<int64_t, 4> counts{};
  std::array<int64_t, 4> strides{};
  std::span<const int64_t> segment_offsets;
  int64_t segment_length = 0;
};

}  // namespace mini_infer::cpu
