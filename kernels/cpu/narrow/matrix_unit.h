// The micro-kernel for AMX, whose registers are tiles of 16 rows of 16 words. One instruction adds
// the product of two tiles to a third.
#pragma once

#include <span>

#include "kernels/cpu/narrow/encoding.h"

namespace mini_infer::cpu {

inline constexpr int64_t kRowsPerTile = 16;
inline constexpr int64_t kWordsPerStep = 16;
inline constexpr int64_t kBytesPerStep = kWordsPerStep * kWordBytes;

// Two tiles by two.
inline constexpr int64_t kSquareSize = 2 * kRowsPerTile;

// A stand-in in plain C++ lets tests run the tiled kernels on any processor.
inline bool matrix_unit_is_emulated = false;

// Whether there is one, and Linux lets this process use it. Capping the instruction set hides it.
bool has_matrix_unit();

// Rows that are an odd number of cache lines apart do not crowd into a few sets of the cache.
constexpr int64_t row_stride_for(int64_t steps) {
  return (steps | 1) * kBytesPerStep;
}

// sums = rows * panel, for a square of the output.
struct Square {
  Encoding encoding = Encoding::kBFloat16Tiles;
  int64_t steps = 0;

  // Whole tiles of rows are read, and of sums written, whatever the count.
  const std::byte* rows = nullptr;
  int64_t row_count = 0;
  int64_t row_stride = 0;  // in bytes

  const uint32_t* panel = nullptr;  // kSquareSize words wide

  float* sums = nullptr;  // with the bits of int32s, if the operands are bytes
  int64_t sums_stride = 0;
};

// Fetches the next panel over so many steps. The unit outruns the memory, so it goes through four
// parts side by side: a core gets half as much again from several pages as from one.
class PanelFetcher {
 public:
  PanelFetcher() = default;
  PanelFetcher(std::span<const uint32_t> panel, int64_t steps)
      : part_(static_cast<int64_t>(panel.size_bytes()) / kParts),
        next_(std::as_bytes(panel).data()),
        end_(next_ + part_),
        lines_per_step_(divide_up(part_, steps * kCacheLineBytes)) {}

  void step() {
    for (int64_t i = 0; i < lines_per_step_ && next_ < end_; ++i, next_ += kCacheLineBytes) {
#pragma GCC unroll 4
      for (int64_t part = 0; part < kParts; ++part) {
        __builtin_prefetch(next_ + part * part_, 0, 2);
      }
    }
  }

 private:
  static constexpr int64_t kParts = 4;

  int64_t part_ = 0;
  const std::byte* next_ = nullptr;
  const std::byte* end_ = nullptr;
  int64_t lines_per_step_ = 0;
};

// Holds the calling thread's tile registers while it lives.
class MatrixUnit {
 public:
  MatrixUnit();
  MatrixUnit(const MatrixUnit&) = delete;
  MatrixUnit& operator=(const MatrixUnit&) = delete;
  ~MatrixUnit();

  void multiply(const Square& square, PanelFetcher& fetcher) const;

  void multiply(const Square& square) const {
    PanelFetcher idle;
    multiply(square, idle);
  }

 private:
  bool is_emulated_ = matrix_unit_is_emulated;
};

}  // namespace mini_infer::cpu
