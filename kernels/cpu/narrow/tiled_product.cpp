// A layer on the matrix unit. A task gathers a block of windows into rows in its own cache, so no
// pass over the image comes first, and multiplies them by one panel of weights after another.

#include <algorithm>
#include <atomic>
#include <utility>

#include "kernels/cpu/narrow/layer.h"
#include "kernels/cpu/narrow/tile_operands.h"
#include "kernels/cpu/narrow/weights.h"
#include "kernels/cpu/task_grid.h"

namespace mini_infer::cpu {
namespace {

// Weights up to this size stay in the L2 cache from block to block, and a block of rows in the L1.
constexpr int64_t kCachedWeightBytes = 128 * 1024;
constexpr int64_t kSmallBlockBytes = 48 * 1024;
// Otherwise the rows stay in the L2 cache, and the weights pass through.
constexpr int64_t kLargeBlockBytes = 800 * 1024;

// Rough costs of one step, in cycles: to gather a row, to fetch a panel, and to multiply a tile of
// rows by a panel.
constexpr int64_t kGatherCycles = 8;
constexpr int64_t kFetchCycles = 600;
constexpr int64_t kMultiplyCycles = 48;
constexpr int64_t kMinTaskCycles = 4000;
constexpr int64_t kTasksPerThread = 4;

constexpr int64_t kSumsBytes = kSquareSize * kSquareSize * kWordBytes;

TaskGrid grid_for(int64_t tiles, int64_t panels, int64_t steps, int64_t threads) {
  const ProductCosts costs{.tiles = tiles,
                           .panels = panels,
                           .tile_fetch = static_cast<double>(steps * kRowsPerTile * kGatherCycles),
                           .panel_fetch = static_cast<double>(steps * kFetchCycles),
                           .multiply = static_cast<double>((steps + 2) * kMultiplyCycles)};
  const auto worthwhile = static_cast<int64_t>(costs.cycles({})) / kMinTaskCycles;
  return costs.cheapest_grid(std::clamp<int64_t>(worthwhile, 1, threads));
}

// The rows of a square are far apart, in a pattern that the processor does not foresee.
template <typename Void>
void prefetch_square(const NarrowTensor<Void>& tensor, const Sums& sums) {
  const int64_t bytes = tensor.element_bytes();
  const auto* row = static_cast<const std::byte*>(tensor.data) +
                    (sums.rows.begin * sums.output_stride + sums.columns.begin) * bytes;
  for (int64_t i = 0; i < sums.rows.size(); ++i, row += sums.output_stride * bytes) {
    for (int64_t offset = 0; offset < sums.columns.size() * bytes; offset += kCacheLineBytes) {
      __builtin_prefetch(row + offset, 0, 2);
    }
  }
}

// The panels that one task multiplies. With cursors, it goes on to those that the tasks beside it
// have left: cores that run the matrix unit together differ in speed by a factor of two or more.
class PanelQueue {
 public:
  struct alignas(kCacheLineBytes) Cursor {
    std::atomic<int64_t> taken = 0;
  };

  static constexpr int64_t kNone = -1;

  PanelQueue(int64_t panels, int64_t parts, int64_t own, Cursor* cursors)
      : panels_(panels), parts_(parts), own_(own), cursors_(cursors) {}

  int64_t take() {
    for (; parts_done_ < (cursors_ != nullptr ? parts_ : 1); ++parts_done_) {
      const int64_t part = (own_ + parts_done_) % parts_;
      const Range range = part_of(panels_, parts_, part);
      const int64_t index = cursors_ != nullptr ? cursors_[part].taken++ : taken_++;
      if (index < range.size()) {
        return range.begin + index;
      }
    }
    return kNone;
  }

 private:
  int64_t panels_;
  int64_t parts_;
  int64_t own_;
  Cursor* cursors_;
  int64_t parts_done_ = 0;
  int64_t taken_ = 0;
};

class TiledProduct final : public NarrowLayer {
 public:
  TiledProduct(const ConvShape& shape, Encoding encoding, int32_t threads)
      : shape_(shape),
        encoding_(encoding),
        threads_(threads),
        packing_(shape, encoding),
        rows_(shape.batch * shape.window.output_pixels()),
        tiles_(std::max<int64_t>(divide_up(rows_, kRowsPerTile), 1)),
        group_panels_(packing_.layout().panels()),
        steps_(packing_.depth() / kWordsPerStep),
        row_stride_(row_stride_for(steps_)),
        grid_(grid_for(tiles_, shape.groups * group_panels_, steps_, threads)) {
    const int64_t own_panels = divide_up(shape.groups * group_panels_, grid_.panel_parts);
    const bool weights_stay_cached = own_panels * panel_words() * kWordBytes <= kCachedWeightBytes;
    const int64_t block_bytes = weights_stay_cached ? kSmallBlockBytes : kLargeBlockBytes;
    block_squares_ = std::clamp<int64_t>(block_bytes / (kSquareSize * row_stride_), 1,
                                         divide_up(tiles_, 2 * grid_.row_parts));

    // A large block is a task of its own. Small ones are in a few, so that a slow thread can be
    // relieved of some.
    const int64_t own_blocks = divide_up(tiles_, 2 * block_squares_ * grid_.row_parts);
    grid_.row_parts *= weights_stay_cached ? std::min(own_blocks, kTasksPerThread) : own_blocks;
    shares_panels_ = grid_.panel_parts > 1 && shape.groups == 1 &&
                     divide_up(tiles_, grid_.row_parts) <= 2 * block_squares_;
  }

  int64_t packed_bytes() const override { return packing_.bytes(); }

  void pack(const NarrowWeights& weights, std::byte* packed,
            const Parallel& parallel) const override {
    packing_.pack(weights, packed, parallel);
  }

  int64_t workspace_bytes() const override {
    return threads_ * scratch_bytes() + grid_.cells() * sizeof(PanelQueue::Cursor);
  }

  void run(const NarrowOperands& operands, const Parallel& parallel) const override {
    auto* cursors =
        reinterpret_cast<PanelQueue::Cursor*>(operands.workspace + threads_ * scratch_bytes());
    std::uninitialized_value_construct_n(cursors, shares_panels_ ? grid_.cells() : 0);

    // Neighbouring tasks have the same panels.
    parallel.for_each(rows_ == 0 ? 0 : grid_.cells(), [&](int64_t task, int32_t worker) {
      const int64_t row_part = task % grid_.row_parts;
      const Range tiles = part_of(tiles_, grid_.row_parts, row_part);
      run_task(operands, {tiles.begin * kRowsPerTile, std::min(tiles.end * kRowsPerTile, rows_)},
               {shape_.groups * group_panels_, grid_.panel_parts, task / grid_.row_parts,
                shares_panels_ ? cursors + row_part * grid_.panel_parts : nullptr},
               operands.workspace + worker * scratch_bytes());
    });
  }

 private:
  int64_t panel_words() const { return packing_.depth() * kSquareSize; }
  int64_t scratch_bytes() const { return kSumsBytes + block_squares_ * kSquareSize * row_stride_; }

  std::span<const uint32_t> weights_of(const NarrowOperands& operands, int64_t panel) const {
    return packing_.words(operands.packed_weights).subspan(panel * panel_words(), panel_words());
  }

  void run_task(const NarrowOperands& operands, Range rows, const PanelQueue& all_panels,
                std::byte* scratch) const {
    const MatrixUnit unit;
    const int64_t block_rows = block_squares_ * kSquareSize;
    for (int64_t first_row = rows.begin; first_row < rows.end; first_row += block_rows) {
      const Range block{first_row, std::min(first_row + block_rows, rows.end)};
      PanelQueue panels = all_panels;
      int64_t gathered_group = -1;

      // Each panel is taken a turn early, to be fetched while the one before is multiplied.
      for (int64_t panel = panels.take(); panel != PanelQueue::kNone;) {
        if (std::exchange(gathered_group, panel / group_panels_) != panel / group_panels_) {
          gather_windows(shape_, operands.input, gathered_group, block, scratch + kSumsBytes,
                         row_stride_);
        }
        const int64_t next = panels.take();
        const bool fetches = next != PanelQueue::kNone && first_row == rows.begin;
        multiply_block(unit, operands, block, panel,
                       fetches ? weights_of(operands, next) : std::span<const uint32_t>(), scratch);
        panel = next;
      }
    }
  }

  void multiply_block(const MatrixUnit& unit, const NarrowOperands& operands, Range block,
                      int64_t panel, std::span<const uint32_t> upcoming, std::byte* scratch) const {
    PanelFetcher fetcher(upcoming, divide_up(block.size(), kSquareSize) * steps_);
    Sums sums = sums_of(operands, panel, reinterpret_cast<float*>(scratch));
    Square square{.encoding = encoding_,
                  .steps = steps_,
                  .rows = scratch + kSumsBytes,
                  .row_stride = row_stride_,
                  .panel = weights_of(operands, panel).data(),
                  .sums = sums.data,
                  .sums_stride = kSquareSize};

    const NarrowEpilogue& epilogue = operands.epilogue;
    for (int64_t row = block.begin; row < block.end; row += kSquareSize) {
      sums.rows = {row, std::min(row + kSquareSize, block.end)};
      square.row_count = sums.rows.size();
      prefetch_square(epilogue.output, sums);
      if (epilogue.residual.data != nullptr && epilogue.residual.data != epilogue.output.data) {
        prefetch_square(epilogue.residual, sums);
      }
      unit.multiply(square, fetcher);
      finish_sums(sums, epilogue);
      square.rows += kSquareSize * row_stride_;
    }
  }

  Sums sums_of(const NarrowOperands& operands, int64_t panel, float* data) const {
    const int64_t group_start = panel / group_panels_ * (shape_.output_channels / shape_.groups);
    const int64_t own = panel % group_panels_;
    const Range columns = packing_.layout().columns_of({own, own + 1});
    Sums sums{.data = data,
              .stride = kSquareSize,
              .columns = {group_start + columns.begin, group_start + columns.end},
              .output_stride = shape_.output_channels};
    if (const std::optional<Quantization>& input = operands.input.quantization) {
      sums.weight_scales = packing_.scales(operands.packed_weights);
      sums.weight_sums = packing_.sums(operands.packed_weights);
      sums.input_scale = input->scale;
      sums.input_zero_point = input->unsigned_zero_point();
    }
    return sums;
  }

  ConvShape shape_;
  Encoding encoding_;
  int64_t threads_;
  NarrowPacking packing_;
  int64_t rows_;
  int64_t tiles_;
  int64_t group_panels_;
  int64_t steps_;
  int64_t row_stride_;
  TaskGrid grid_;
  bool shares_panels_;
  int64_t block_squares_;
};

}  // namespace

bool suits_tiles(const ConvShape& shape) {
  constexpr int64_t kMinDepth = 24;
  constexpr int64_t kMinFilters = 16;
  return shape.input_channels / shape.groups * shape.window.taps() >= kMinDepth &&
         shape.output_channels / shape.groups >= kMinFilters;
}

std::unique_ptr<NarrowLayer> make_tiled_product(const ConvShape& shape, Encoding encoding,
                                                int32_t threads) {
  return std::make_unique<TiledProduct>(shape, encoding, threads);
}

}  // namespace mini_infer::cpu
