#include "kernels/cpu/extra/selection.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "kernels/cpu/basic/reduce.h"

namespace mini_infer::cpu {

namespace {

constexpr int64_t kFlagsInBlock = 64;

// Most blocks of a detector's mask are empty, and memcmp finds that out a vector at a time.
size_t count_in_block(const uint8_t* flags, int64_t first, int64_t count) {
  static constexpr std::array<uint8_t, kFlagsInBlock> kEmpty{};
  const std::span block(flags + first, std::min(kFlagsInBlock, count - first));
  if (std::memcmp(block.data(), kEmpty.data(), block.size()) == 0) {
    return 0;
  }
  return block.size() - std::ranges::count(block, 0);
}

}  // namespace

// Without a branch on each flag, which could not be predicted.
std::vector<int64_t> positions_of_true(const uint8_t* flags, int64_t count) {
  size_t total = 0;
  for (int64_t first = 0; first < count; first += kFlagsInBlock) {
    total += count_in_block(flags, first, count);
  }

  std::vector<int64_t> positions(total);
  size_t found = 0;
  for (int64_t first = 0; first < count; first += kFlagsInBlock) {
    const size_t end = found + count_in_block(flags, first, count);
    for (int64_t i = first; found < end; ++i) {
      positions[found] = i;
      found += flags[i] != 0 ? 1 : 0;
    }
  }
  return positions;
}

void write_coordinates(std::vector<int64_t> positions, std::span<const int64_t> strides,
                       int64_t* coordinates) {
  // Each pass takes the outermost coordinate off the positions. They rise, so it seldom changes.
  for (const int64_t stride : strides) {
    int64_t coordinate = 0;
    for (int64_t& position : positions) {
      if (const int64_t rest = position - coordinate * stride; rest < 0 || rest >= stride) {
        coordinate = stride == 1 ? position : position / stride;
      }
      position -= coordinate * stride;
      *coordinates++ = coordinate;
    }
  }
}

std::vector<SliceGroup> group_equal_slices(const AxisView& view, ScalarType type, const void* input,
                                           bool by_value) {
  std::vector<uint64_t> ranks(view.outer * view.length * view.inner);
  list_ranks(type, input, std::ssize(ranks), ranks.data());

  const auto precedes = [&](int64_t a, int64_t b) {
    for (int64_t outer = 0; outer < view.outer; ++outer) {
      const uint64_t* of_a = ranks.data() + (outer * view.length + a) * view.inner;
      const uint64_t* of_b = ranks.data() + (outer * view.length + b) * view.inner;
      if (const auto [left, right] = std::mismatch(of_a, of_a + view.inner, of_b);
          left != of_a + view.inner) {
        return *left < *right;
      }
    }
    return false;
  };
  std::vector<int64_t> order(view.length);
  std::iota(order.begin(), order.end(), 0);
  if (std::ssize(ranks) == view.length) {
    std::ranges::stable_sort(order, {}, [&](int64_t index) { return ranks[index]; });
  } else {
    std::stable_sort(order.begin(), order.end(), precedes);
  }

  std::vector<SliceGroup> groups;
  for (const int64_t index : order) {
    if (groups.empty() || precedes(groups.back().front(), index)) {
      groups.emplace_back();
    }
    groups.back().push_back(index);
  }
  if (!by_value) {
    std::sort(groups.begin(), groups.end());
  }
  return groups;
}

}  // namespace mini_infer::cpu
