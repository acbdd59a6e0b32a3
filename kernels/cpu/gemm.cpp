#include "kernels/cpu/gemm.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "kernels/cpu/packing.h"
#include "kernels/cpu/partition.h"
#include "kernels/cpu/sizes.h"
#include "kernels/cpu/strip.h"
#include "kernels/cpu/task_grid.h"

namespace mini_infer::cpu {
namespace {

// A strip's part of a panel is read again by every tile, so it must stay in the L2 cache.
constexpr int64_t kMaxBlockDepth = 1024;

// A longer sum in one float would lose too many digits.
constexpr int64_t kMaxSumLength = 8 * kMaxBlockDepth;

// Shallow panels are taken several at a time, up to this size.
constexpr int64_t kBandFloats = 32 * 1024;

// In a grid, a thread waits for its first weights only, so they are few.
constexpr int64_t kGridBlockDepth = 192;
constexpr int64_t kMinGridThreads = 3;
constexpr double kCyclesPerFetchedFloat = 1;

// A part of the depth: some whole segments, or a part of one.
struct DepthBlock {
  std::span<const int64_t> segment_offsets;
  Range within_segment;
  Range rows_of_b;
};

class DepthBlocks {
 public:
  DepthBlocks(const RowGrid& a, int64_t block_depth)
      : offsets_(a.segment_offsets), length_(a.segment_length) {
    // A single tile reads nothing twice.
    if (a.depth() > (a.rows() > kTileRows ? block_depth : kMaxSumLength)) {
      parts_per_segment_ = divide_up(length_, block_depth);
      segment_runs_ = std::min(divide_up(a.depth(), block_depth), segments());
    }
  }

  int64_t count() const { return segment_runs_ * parts_per_segment_; }

  DepthBlock operator[](int64_t index) const {
    const Range run = part_of(segments(), segment_runs_, index / parts_per_segment_);
    const Range part = part_of(length_, parts_per_segment_, index % parts_per_segment_);
    const int64_t first = run.begin * length_ + part.begin;
    return {
        offsets_.subspan(run.begin, run.size()), part, {first, first + run.size() * part.size()}};
  }

 private:
  int64_t segments() const { return static_cast<int64_t>(offsets_.size()); }

  std::span<const int64_t> offsets_;
  int64_t length_;
  int64_t parts_per_segment_ = 1;
  int64_t segment_runs_ = 1;
};

// Only whole panels follow each other without a gap.
int64_t band_panels(const RowGrid& a, const DepthBlocks& depth_blocks) {
  if (a.rows() == 1 && depth_blocks.count() == 1) {
    return std::numeric_limits<int64_t>::max();
  }
  const int64_t panel_floats = std::max<int64_t>(a.depth(), 1) * tile_widths().panel;
  return depth_blocks.count() > 1 ? 1 : std::max<int64_t>(kBandFloats / panel_floats, 1);
}

// Nothing if the product is better cut into many small tasks: few threads do not run short of
// operands, and nor does a product that is large or that has a single tile of rows.
std::optional<TaskGrid> grid_for(const Gemm& product, int64_t threads, bool may_cut_depth) {
  constexpr double kMinCyclesPerThread = 6000;
  const RowGrid& a = product.grid;
  if (threads < kMinGridThreads || a.rows() <= kTileRows || a.rows() > threads * kMaxBlockRows) {
    return std::nullopt;
  }

  const auto [vector, panel] = tile_widths();
  const auto width = static_cast<double>(std::min(panel, round_up(product.columns, vector)));
  const auto depth = static_cast<double>(a.depth());
  // Neighbouring windows overlap, and groups each have their own part of a row.
  const double row_floats = static_cast<double>(std::min(a.depth(), a.strides[3]));
  const ProductCosts costs{.tiles = divide_up(a.rows(), kTileRows),
                           .panels = divide_up(product.columns, panel) * product.groups,
                           .slices = may_cut_depth ? DepthBlocks(a, kGridBlockDepth).count() : 1,
                           .tile_fetch = kTileRows * row_floats * kCyclesPerFetchedFloat,
                           .panel_fetch = depth * width * kCyclesPerFetchedFloat,
                           .multiply = kTileRows * depth * width / (2.0 * vector),
                           .sums_fetch = 3 * kTileRows * width * kCyclesPerFetchedFloat};
  if (costs.cycles({}) < kMinCyclesPerThread * threads) {
    return std::nullopt;
  }

  const TaskGrid grid = costs.cheapest_grid(threads);
  const bool fits = divide_up(costs.tiles, grid.row_parts) * kTileRows <= kMaxBlockRows;
  return fits && 4 * grid.cells() > 3 * threads ? std::optional(grid) : std::nullopt;
}

class BlockedGemm {
 public:
  BlockedGemm(const Gemm& product, int64_t threads)
      : product_(product),
        layout_(product.grid.depth(), product.columns),
        panels_per_group_(layout_.panels()),
        group_size_(layout_.size()),
        grid_(grid_for(product, threads, product.workspace != nullptr)),
        depth_blocks_(product.grid, grid_ ? kGridBlockDepth : kMaxBlockDepth),
        band_panels_(grid_ ? 1 : band_panels(product.grid, depth_blocks_)),
        partition_({.rows = product.grid.rows(),
                    .depth = product.grid.depth(),
                    .block_depth = depth_blocks_[0].rows_of_b.size(),
                    .columns = product.columns,
                    .groups = product.groups,
                    .panels = panels_per_group_ * product.groups},
                   threads),
        cell_tasks_(grid_ ? divide_up(panels_per_group_ * product.groups, grid_->panel_parts) : 0),
        tasks_(grid_ ? threads * cell_tasks_ : partition_.tasks()),
        activation_(product.epilogue.activation) {}

  int64_t tasks() const { return tasks_; }
  int64_t depth_parts() const { return grid_ ? grid_->depth_parts : 1; }
  bool is_worth_sharing() const { return grid_ || partition_.is_worth_sharing(); }

  void run(int64_t index) const {
    const Task task = task_of(index);
    const float* row_pointers[kMaxBlockRows];
    const float** next = row_pointers;
    product_.grid.for_each_row(task.rows, [&](int64_t offset) { *next++ = product_.a + offset; });

    Strip strip{.words = product_.words};
    strip.rows = {row_pointers, next};
    const bool prefetches = grid_ || (!partition_.weights_stay_cached() && task.rows.size() > 1);

    for (int64_t block = task.depth.begin; block < task.depth.end; ++block) {
      const DepthBlock depth = depth_blocks_[block];
      for (Range rest = task.panels; rest.size() > 0;) {
        const Band band = first_band(rest);
        rest.begin += band.panels.size();
        if (prefetches) {
          strip.upcoming = rest.size() > 0 ? weights(first_band(rest), depth)
                                           : weights_after(index, task, block);
        }
        multiply(strip, task, band, block);
      }
    }
  }

  // Adds the sums of the later parts of the depth to those of the first, which are in the output.
  void add_parts(Range rows) const {
    const int64_t width = product_.groups * product_.columns;
    const int64_t part_size = product_.grid.rows() * width;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      float* output = product_.output + row * product_.output_stride;
      add_rows(product_.workspace + row * width, depth_parts() - 1, width, part_size, output);
      activate(product_.epilogue.activation, output, 1, width, 0);
    }
  }

 private:
  struct Task {
    Range rows;
    Range panels;
    Range depth;  // in blocks
    int64_t depth_part = 0;
  };

  // Panels of one group, which one strip multiplies.
  struct Band {
    int64_t group;
    Range panels;
  };

  // In a grid, a thread's share is a cell, with a task for each panel. Some are empty.
  Task task_of(int64_t index) const {
    if (!grid_) {
      const auto [rows, panels] = partition_.block(index);
      return {rows, panels, {0, depth_blocks_.count()}};
    }
    const auto [row_parts, panel_parts, depth_parts] = *grid_;
    const int64_t cell = index / cell_tasks_;
    const int64_t depth_part = cell / panel_parts % depth_parts;
    const Range tiles = part_of(divide_up(product_.grid.rows(), kTileRows), row_parts,
                                cell / (panel_parts * depth_parts));
    const Range panels =
        part_of(panels_per_group_ * product_.groups, panel_parts, cell % panel_parts);
    const int64_t panel = panels.begin + index % cell_tasks_;
    if (cell >= grid_->cells() || panel >= panels.end) {
      return {};
    }
    return {{tiles.begin * kTileRows, std::min(tiles.end * kTileRows, product_.grid.rows())},
            {panel, panel + 1},
            part_of(depth_blocks_.count(), depth_parts, depth_part),
            depth_part};
  }

  Band first_band(Range panels) const {
    const int64_t first = panels.begin % panels_per_group_;
    const int64_t count = std::min({panels.size(), band_panels_, panels_per_group_ - first});
    return {panels.begin / panels_per_group_, {first, first + count}};
  }

  std::span<const float> weights(const Band& band, const DepthBlock& depth) const {
    return layout_.part(product_.packed_b + band.group * group_size_, band.panels, depth.rows_of_b);
  }

  // The first weights of the next depth block, or else of the task that this thread will most
  // likely take next.
  std::span<const float> weights_after(int64_t index, const Task& task, int64_t block) const {
    if (block + 1 < task.depth.end) {
      return weights(first_band(task.panels), depth_blocks_[block + 1]);
    }
    const bool is_last = (index + 1) % (grid_ ? cell_tasks_ : tasks_) == 0;
    const Task next = is_last ? Task() : task_of(index + 1);
    return next.panels.size() > 0
               ? weights(first_band(next.panels), depth_blocks_[next.depth.begin])
               : std::span<const float>();
  }

  void multiply(Strip& strip, const Task& task, const Band& band, int64_t block) const {
    const DepthBlock depth = depth_blocks_[block];
    const Range columns = layout_.columns_of(band.panels);
    const int64_t column = band.group * product_.columns + columns.begin;
    const int64_t corner = task.rows.begin * product_.output_stride + column;

    strip.segment_offsets = depth.segment_offsets;
    strip.segment_length = depth.within_segment.size();
    strip.shift = band.group * product_.a_group_stride + depth.within_segment.begin;
    strip.band = weights(band, depth).data();
    strip.columns = columns.size();
    if (task.depth_part == 0) {
      strip.output_stride = product_.output_stride;
      strip.output = product_.output + corner;
    } else {
      const int64_t row = (task.depth_part - 1) * product_.grid.rows() + task.rows.begin;
      strip.output_stride = product_.groups * product_.columns;
      strip.output = product_.workspace + row * strip.output_stride + column;
    }

    // The residual goes in first, since it may be the memory that holds the partial sums.
    const Epilogue& epilogue = product_.epilogue;
    if (block == 0) {
      strip.bias = epilogue.bias != nullptr ? epilogue.bias + column : nullptr;
      strip.addend = epilogue.residual != nullptr ? epilogue.residual + corner : nullptr;
    } else {
      strip.bias = nullptr;
      strip.addend = block > task.depth.begin ? strip.output : nullptr;
    }

    const bool last = block + 1 == task.depth.end && depth_parts() == 1;
    strip.bounds = last ? activation_.bounds : Bounds();
    multiply_strip(strip);
    if (last) {
      activation_.finish(strip.output, task.rows.size(), strip.columns, strip.output_stride);
    }
  }

  const Gemm& product_;
  PanelLayout layout_;
  int64_t panels_per_group_;
  int64_t group_size_;
  std::optional<TaskGrid> grid_;
  DepthBlocks depth_blocks_;
  int64_t band_panels_;
  Partition partition_;
  int64_t cell_tasks_;
  int64_t tasks_;
  SplitActivation activation_;
};

}  // namespace

int64_t Gemm::workspace_size(int32_t threads) const {
  const int64_t parts = grid_for(*this, threads, true).value_or(TaskGrid()).depth_parts;
  return (parts - 1) * grid.rows() * groups * columns;
}

void gemm(const Gemm& product, const Parallel& parallel) {
  if (product.grid.rows() == 0 || product.columns == 0) {
    return;
  }
  const BlockedGemm blocked(product, parallel.threads());
  const Parallel used = blocked.is_worth_sharing() ? parallel : Parallel();
  used.for_each(blocked.tasks(), [&](int64_t task, int32_t /*worker*/) { blocked.run(task); });
  if (blocked.depth_parts() > 1) {
    const int64_t rows = product.grid.rows();
    const int64_t parts = std::min<int64_t>(rows, parallel.threads());
    parallel.for_each(parts, [&](int64_t part, int32_t /*worker*/) {
      blocked.add_parts(part_of(rows, parts, part));
    });
  }
}

}  // namespace mini_infer::cpu
