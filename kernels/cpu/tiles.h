// What the micro-kernels share, whatever their arithmetic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/sizes.h"
#include "kernels/cpu/strip.h"

namespace mini_infer::cpu {

// Steps along the depth in one turn of a micro-kernel's loop.
inline constexpr int64_t kStepsPerTurn = 4;

// Hides the arithmetic from the compiler, which would keep every address of a tile on the stack.
template <typename Position>
[[gnu::always_inline]] inline void advance(Position& position, int64_t stride) {
  position += stride;
  asm("" : "+r"(position));
}

// Walks over the upcoming weights, a few cache lines on each turn of the inner loop.
class Prefetcher {
 public:
  Prefetcher(std::span<const std::byte> upcoming, int64_t turns)
      : next_(upcoming.data()),
        end_(next_ + upcoming.size()),
        lines_per_turn_(upcoming.empty() || turns == 0
                            ? 0
                            : divide_up(std::ssize(upcoming), turns * kCacheLineBytes)) {}

  [[gnu::always_inline]] void turn() {
    if (__builtin_expect(next_ < end_, false)) {
      int64_t lines = lines_per_turn_;
      do {
        __builtin_prefetch(next_, 0, 2);
        advance(next_, kCacheLineBytes);
      } while (--lines > 0);
    }
  }

 private:
  const std::byte* next_;
  const std::byte* end_;
  int64_t lines_per_turn_;
};

// Calls multiply(height, rows) so that tiles of two neighbouring heights cover the rows. A last
// tile of a row or two would wait on its own sums.
template <typename Multiply>
[[gnu::always_inline]] inline void for_each_tile_height(int64_t rows, Multiply multiply) {
  const int64_t tiles = divide_up(rows, kTileRows);
  const int64_t height = divide_up(rows, tiles);
  const int64_t rows_in_tall_tiles = (rows - (height - 1) * tiles) * height;
  multiply(height, Range{0, rows_in_tall_tiles});
  if (rows_in_tall_tiles < rows) {
    multiply(height - 1, Range{rows_in_tall_tiles, rows});
  }
}

}  // namespace mini_infer::cpu
