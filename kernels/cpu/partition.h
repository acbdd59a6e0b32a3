#pragma once

#include <cstdint>

#include "kernels/cpu/sizes.h"
#include "kernels/cpu/strip.h"

namespace mini_infer::cpu {

inline constexpr int64_t kMaxBlockRows = 44 * kTileRows;

// Depths are in words of four bytes.
struct ProductSizes {
  int64_t rows;
  int64_t depth;
  int64_t block_depth;  // how much of the depth is multiplied at a time
  int64_t columns;      // of one group
  int64_t groups;
  int64_t panels;  // of all groups, numbered as one
};

// A product's output, cut into a block for each task.
class Partition {
 public:
  struct Block {
    Range rows;
    Range panels;
  };

  Partition(const ProductSizes& sizes, int64_t threads);

  int64_t tasks() const { return row_blocks_ * panel_blocks_; }
  bool weights_stay_cached() const { return weights_stay_cached_ && tasks() > panel_blocks_; }
  bool is_worth_sharing() const { return is_worth_sharing_; }
  Block block(int64_t task) const;

 private:
  int64_t rows_;
  int64_t tiles_;
  int64_t panels_;
  int64_t row_blocks_;
  int64_t panel_blocks_;
  bool is_worth_sharing_;
  bool threads_divide_rows_;
  bool weights_stay_cached_;
};

}  // namespace mini_infer::cpu
