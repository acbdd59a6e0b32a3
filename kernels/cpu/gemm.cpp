#include "kernels/cpu/gemm.h"

#include <algorithm>
#include <limits>

#include "kernels/cpu/packing.h"
#include "kernels/cpu/partition.h"
#include "kernels/cpu/sizes.h"
#include "kernels/cpu/strip.h"

namespace mini_infer::cpu {
namespace {

// A strip's part of a panel is read again by every tile, so it must stay in the L2 cache.
constexpr int64_t kMaxBlockDepth = 1024;

// A longer sum in one float would lose too many digits.
constexpr int64_t kMaxSumLength = 8 * kMaxBlockDepth;

// Shallow panels are taken several at a time, up to this size.
constexpr int64_t kBandFloats = 32 * 1024;

// A part of the depth: some whole segments, or a part of one.
struct DepthBlock {
  std::span<const int64_t> segment_offsets;
  Range within_segment;
  Range rows_of_b;
};

class DepthBlocks {
 public:
  explicit DepthBlocks(const RowGrid& a) : offsets_(a.segment_offsets), length_(a.segment_length) {
    // A single tile reads nothing twice.
    if (a.depth() > (a.rows() > kTileRows ? kMaxBlockDepth : kMaxSumLength)) {
      parts_per_segment_ = divide_up(length_, kMaxBlockDepth);
      segment_runs_ = std::min(divide_up(a.depth(), kMaxBlockDepth), segments());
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

class BlockedGemm {
 public:
  BlockedGemm(const Gemm& product, int64_t threads)
      : product_(product),
        layout_(product.grid.depth(), product.columns),
        panels_per_group_(layout_.panels()),
        group_size_(layout_.size()),
        depth_blocks_(product.grid),
        band_panels_(band_panels(product.grid, depth_blocks_)),
        partition_({.rows = product.grid.rows(),
                    .depth = product.grid.depth(),
                    .block_depth = depth_blocks_[0].rows_of_b.size(),
                    .columns = product.columns,
                    .groups = product.groups,
                    .panels = panels_per_group_ * product.groups},
                   threads),
        activation_(product.epilogue.activation) {}

  int64_t tasks() const { return partition_.tasks(); }
  bool is_worth_sharing() const { return partition_.is_worth_sharing(); }

  void run(int64_t task) const {
    const auto [rows, panels] = partition_.block(task);
    const float* row_pointers[kMaxBlockRows];
    const float** next = row_pointers;
    product_.grid.for_each_row(rows, [&](int64_t offset) { *next++ = product_.a + offset; });

    Strip strip{.words = product_.words};
    strip.rows = {row_pointers, next};
    strip.output_stride = product_.output_stride;

    for (int64_t index = 0; index < depth_blocks_.count(); ++index) {
      const DepthBlock depth = depth_blocks_[index];
      for (Range rest = panels; rest.size() > 0;) {
        const Band band = first_band(rest);
        rest.begin += band.panels.size();
        if (!partition_.weights_stay_cached() && rows.size() > 1) {
          strip.upcoming = rest.size() > 0 ? weights(first_band(rest), depth)
                                           : weights_after(task, index, panels);
        }
        multiply(strip, rows, band, depth);
      }
    }
  }

 private:
  // Panels of one group, which one strip multiplies.
  struct Band {
    int64_t group;
    Range panels;
  };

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
  std::span<const float> weights_after(int64_t task, int64_t index, Range panels) const {
    if (index + 1 < depth_blocks_.count()) {
      return weights(first_band(panels), depth_blocks_[index + 1]);
    }
    if (task + 1 < tasks()) {
      return weights(first_band(partition_.block(task + 1).panels), depth_blocks_[0]);
    }
    return {};
  }

  void multiply(Strip& strip, Range rows, const Band& band, const DepthBlock& depth) const {
    const Range columns = layout_.columns_of(band.panels);
    const int64_t column = band.group * product_.columns + columns.begin;
    const int64_t corner = rows.begin * product_.output_stride + column;

    strip.segment_offsets = depth.segment_offsets;
    strip.segment_length = depth.within_segment.size();
    strip.shift = band.group * product_.a_group_stride + depth.within_segment.begin;
    strip.band = weights(band, depth).data();
    strip.columns = columns.size();
    strip.output = product_.output + corner;

    // The residual goes in first, since it may be the memory that holds the partial sums.
    const Epilogue& epilogue = product_.epilogue;
    if (depth.rows_of_b.begin == 0) {
      strip.bias = epilogue.bias != nullptr ? epilogue.bias + column : nullptr;
      strip.addend = epilogue.residual != nullptr ? epilogue.residual + corner : nullptr;
    } else {
      strip.bias = nullptr;
      strip.addend = strip.output;
    }

    const bool last = depth.rows_of_b.end == product_.grid.depth();
    strip.bounds = last ? activation_.bounds : Bounds();
    multiply_strip(strip);
    if (last) {
      activation_.finish(strip.output, rows.size(), strip.columns, strip.output_stride);
    }
  }

  const Gemm& product_;
  PanelLayout layout_;
  int64_t panels_per_group_;
  int64_t group_size_;
  DepthBlocks depth_blocks_;
  int64_t band_panels_;
  Partition partition_;
  SplitActivation activation_;
};

}  // namespace

void gemm(const Gemm& product, const Parallel& parallel) {
  if (product.grid.rows() == 0 || product.columns == 0) {
    return;
  }
  const BlockedGemm blocked(product, parallel.threads());
  const Parallel used = blocked.is_worth_sharing() ? parallel : Parallel();
  used.for_each(blocked.tasks(), [&](int64_t task, int32_t /*worker*/) { blocked.run(task); });
}

}  // namespace mini_infer::cpu
