#include "kernels/cpu/partition.h"

#include <algorithm>

namespace mini_infer::cpu {
namespace {

// A block's part of A is read again for every panel, so it must stay in the L2 cache.
constexpr int64_t kMaxBlockWords = 64 * 1024;
constexpr int64_t kMinBlockRows = 8 * kTileRows;
// Weights up to this size stay in the cache from block to block.
constexpr int64_t kCachedWeightWords = 32 * 1024;
// The least that is worth a task, in multiply-adds: about two microseconds.
constexpr int64_t kMinTaskWork = 96 * 1024;
// Below this, moving the operands between the cores' caches costs more than sharing saves.
constexpr int64_t kMinSharedWork = 4 * kMinTaskWork;
constexpr int64_t kTasksPerThread = 8;

}  // namespace

Partition::Partition(const ProductSizes& sizes, int64_t threads)
    : rows_(sizes.rows), tiles_(divide_up(rows_, kTileRows)), panels_(sizes.panels) {
  const int64_t weights = sizes.depth * sizes.columns * sizes.groups;
  const int64_t work = tiles_ * kTileRows * weights;
  is_worth_sharing_ = threads > 1 && work >= kMinSharedWork;
  const int64_t wanted =
      !is_worth_sharing_ ? 1
                         : std::clamp<int64_t>(work / kMinTaskWork, 1, threads * kTasksPerThread);

  weights_stay_cached_ = weights <= kCachedWeightWords;
  const int64_t block_rows =
      std::clamp(weights_stay_cached_ ? kMinTaskWork / (weights + 1)
                                      : kMaxBlockWords / (sizes.block_depth + 1),
                 kMinBlockRows, kMaxBlockRows);
  row_blocks_ = divide_up(tiles_, block_rows / kTileRows);

  // The threads divide the larger operand between them, and all read the smaller one.
  threads_divide_rows_ = rows_ >= sizes.columns;
  if (threads_divide_rows_ && row_blocks_ > 1) {
    row_blocks_ = std::max(row_blocks_, std::min(wanted, rows_ / kMinBlockRows));
    row_blocks_ = std::min(round_up(row_blocks_, threads), tiles_);
  }
  panel_blocks_ = std::min(divide_up(wanted, row_blocks_), panels_);
  row_blocks_ = std::max(row_blocks_, std::min(wanted / panel_blocks_, divide_up(tiles_, 4)));
}

Partition::Block Partition::block(int64_t task) const {
  const int64_t row_block = threads_divide_rows_ ? task / panel_blocks_ : task % row_blocks_;
  const int64_t panel_block = threads_divide_rows_ ? task % panel_blocks_ : task / row_blocks_;
  const Range tiles = part_of(tiles_, row_blocks_, row_block);
  return {{tiles.begin * kTileRows, std::min(tiles.end * kTileRows, rows_)},
          part_of(panels_, panel_blocks_, panel_block)};
}

}  // namespace mini_infer::cpu
