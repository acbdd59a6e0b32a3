// A narrow layer as a product of its windows and its weights. Each segment of a window is rounded
// up to whole words, in which the extra elements meet weights of zero.
//
// The packed weights are each group's panels, then every filter's scale, then its sum.

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/cpu/conv/padded_image.h"
#include "kernels/cpu/narrow/layer.h"
#include "kernels/cpu/narrow/strip.h"
#include "kernels/cpu/packing.h"
#include "kernels/cpu/partition.h"

namespace mini_infer::cpu {
namespace {

// Columns that are finished together: a cache line of bytes, and a whole number of panels.
constexpr int64_t kBandColumns = 64;
constexpr int64_t kSumsBytes = kMaxBlockRows * kBandColumns * kWordBytes;

bool can_read_in_place(const ConvShape& shape, Encoding encoding, bool signed_input) {
  return encoding == Encoding::kByteQuads && !signed_input &&
         segment_length_of(shape) % elements_per_word(encoding) == 0;
}

class NarrowProduct final : public NarrowLayer {
 public:
  NarrowProduct(const ConvShape& shape, Encoding encoding, bool signed_input, int32_t threads)
      : shape_(shape),
        encoding_(encoding),
        threads_(threads),
        image_(shape, !can_read_in_place(shape, encoding, signed_input)),
        windows_(image_.windows()),
        group_inputs_(shape.input_channels / shape.groups),
        group_outputs_(shape.output_channels / shape.groups),
        segment_words_(divide_up(windows_.segment_length, elements_per_word(encoding))),
        depth_(windows_.segments() * segment_words_),
        layout_(depth_, group_outputs_),
        group_bands_(divide_up(group_outputs_, kBandColumns)) {}

  int64_t packed_bytes() const override {
    return (panel_words() + 2 * shape_.output_channels) * kWordBytes;
  }

  void pack(const NarrowWeights& weights, std::byte* packed,
            const Parallel& parallel) const override {
    const std::vector<int64_t> order = depth_order();
    const int64_t panels = layout_.panels();
    parallel.for_each(shape_.groups * panels, [&](int64_t task, int32_t /*worker*/) {
      pack_panel(weights, order, task / panels, task % panels, reinterpret_cast<uint32_t*>(packed));
    });
  }

  int64_t workspace_bytes() const override {
    return threads_ * kSumsBytes + image_.staged_size() * element_bytes(encoding_) + kWordBytes;
  }

  void run(const NarrowOperands& operands, const Parallel& parallel) const override {
    const auto* input = static_cast<const std::byte*>(operands.input.data);
    if (image_.is_staged()) {
      std::byte* staged = operands.workspace + threads_ * kSumsBytes;
      stage(operands.input, staged, parallel);
      input = staged;
    }

    const Partition partition({.rows = windows_.rows(),
                               .depth = depth_,
                               .block_depth = depth_,
                               .columns = group_outputs_,
                               .groups = shape_.groups,
                               .panels = shape_.groups * group_bands_},
                              parallel.threads());
    parallel.for_each(partition.tasks(), [&](int64_t task, int32_t worker) {
      auto* sums = reinterpret_cast<float*>(operands.workspace + worker * kSumsBytes);
      run_block(operands, input, partition.block(task), !partition.weights_stay_cached(), sums);
    });
  }

 private:
  int64_t panel_words() const { return shape_.groups * layout_.size(); }

  // The index within a filter of each element of a window, or -1 for those that fill a word.
  std::vector<int64_t> depth_order() const {
    const int64_t padded_length = segment_words_ * elements_per_word(encoding_);
    std::vector<int64_t> order(windows_.segments() * padded_length, -1);
    for (int64_t i = 0; i < windows_.depth(); ++i) {
      const int64_t place =
          i / windows_.segment_length * padded_length + i % windows_.segment_length;
      order[place] = i % group_inputs_ * shape_.window.taps() + i / group_inputs_;
    }
    return order;
  }

  void pack_panel(const NarrowWeights& weights, std::span<const int64_t> order, int64_t group,
                  int64_t panel, uint32_t* packed) const {
    const int64_t filters = shape_.output_channels;
    const int64_t first_filter = group * group_outputs_ + layout_.first_column(panel);
    const int64_t filter_stride = weights.filters_last ? 1 : windows_.depth();
    const int64_t element_stride = weights.filters_last ? filters : 1;
    const int64_t per_word = elements_per_word(encoding_);
    const int64_t bits = 8 * element_bytes(encoding_);
    const int64_t columns = layout_.columns(panel);
    const int64_t width = layout_.padded_columns(panel);

    uint32_t* words = packed + group * layout_.size() + layout_.offset(panel);
    auto* scales = reinterpret_cast<float*>(packed + panel_words()) + first_filter;
    auto* sums = reinterpret_cast<int32_t*>(packed + panel_words() + filters) + first_filter;
    std::fill_n(words, depth_ * width, 0);
    for (int64_t column = 0; column < columns; ++column) {
      scales[column] = is_integer() ? weights.quantizations[first_filter + column].scale : 1;
      sums[column] = 0;
    }

    for (int64_t place = 0; place < std::ssize(order); ++place) {
      uint32_t* row = words + place / per_word * width;
      const int64_t shift = place % per_word * bits;
      for (int64_t column = 0; column < columns && order[place] >= 0; ++column) {
        const int64_t filter = first_filter + column;
        const int64_t index = filter * filter_stride + order[place] * element_stride;
        uint32_t element = 0;
        if (is_integer()) {
          const int32_t steps = weights.steps_from_zero(filter, index);
          sums[column] += steps;
          element = steps & ((1U << bits) - 1);
        } else {
          element = to_bfloat16(static_cast<const float*>(weights.data)[index]);
        }
        row[column] |= element << shift;
      }
    }
  }

  // What stands for zero in the staged image. Only bytes keep their zero point.
  int32_t staged_zero(const NarrowInput& input) const {
    return encoding_ == Encoding::kByteQuads ? input.quantization->unsigned_zero_point() : 0;
  }

  void stage(const NarrowInput& input, std::byte* staged, const Parallel& parallel) const {
    const int64_t bytes = element_bytes(encoding_);
    const int64_t channels = shape_.input_channels;
    image_.stage(
        parallel,
        [&](Range part) {
          std::memset(staged + part.begin * bytes, staged_zero(input), part.size() * bytes);
        },
        [&](int64_t image, Range pixels, int64_t first) {
          const int64_t begin = (image * shape_.window.input_pixels() + pixels.begin) * channels;
          encode(encoding_, input, {begin, begin + pixels.size() * channels},
                 staged + first * bytes);
        });
  }

  void run_block(const NarrowOperands& operands, const std::byte* input, Partition::Block block,
                 bool prefetches, float* block_sums) const {
    const std::byte* rows[kMaxBlockRows];
    const std::byte** next = rows;
    windows_.for_each_row(
        block.rows, [&](int64_t offset) { *next++ = input + offset * element_bytes(encoding_); });

    const auto* packed = reinterpret_cast<const uint32_t*>(operands.packed_weights);
    const uint32_t* end = packed + panel_words();
    NarrowStrip strip{.encoding = encoding_,
                      .rows = {rows, next},
                      .segment_offsets = windows_.segment_offsets,
                      .segment_words = segment_words_,
                      .sums_stride = kBandColumns};
    Sums sums{.data = block_sums,
              .stride = kBandColumns,
              .rows = block.rows,
              .output_stride = shape_.output_channels};
    if (is_integer()) {
      sums.weight_scales = reinterpret_cast<const float*>(end);
      sums.weight_sums = reinterpret_cast<const int32_t*>(end + shape_.output_channels);
      sums.input_scale = operands.input.quantization->scale;
      sums.input_zero_point = staged_zero(operands.input);
    }

    const int64_t band_panels = kBandColumns / tile_widths().panel;
    for (int64_t band = block.panels.begin; band < block.panels.end; ++band) {
      const int64_t group = band / group_bands_;
      const int64_t first_panel = band % group_bands_ * band_panels;
      const int64_t first_column = layout_.first_column(first_panel);
      strip.shift = group * group_inputs_;

      const int64_t end_panel = std::min(first_panel + band_panels, layout_.panels());
      for (int64_t panel = first_panel; panel < end_panel; ++panel) {
        strip.panel = packed + group * layout_.size() + layout_.offset(panel);
        strip.columns = layout_.padded_columns(panel);
        strip.sums = block_sums + layout_.first_column(panel) - first_column;
        if (prefetches) {
          const int64_t size = depth_ * strip.columns;
          const uint32_t* following = strip.panel + size;
          strip.upcoming = {following, following + std::min<int64_t>(size, end - following)};
        }
        multiply_narrow_strip(strip);
      }

      sums.columns.begin = group * group_outputs_ + first_column;
      sums.columns.end = sums.columns.begin + std::min(kBandColumns, group_outputs_ - first_column);
      finish_sums(sums, operands.epilogue);
    }
  }

  bool is_integer() const { return encoding_ != Encoding::kBFloat16Pairs; }

  ConvShape shape_;
  Encoding encoding_;
  int64_t threads_;
  PaddedImage image_;
  RowGrid windows_;
  int64_t group_inputs_;
  int64_t group_outputs_;
  int64_t segment_words_;
  int64_t depth_;  // in words
  PanelLayout layout_;
  int64_t group_bands_;
};

}  // namespace

Encoding integer_encoding_for(std::span<const Quantization> weights) {
  const bool symmetric = std::all_of(weights.begin(), weights.end(), [](const Quantization& each) {
    return each.unsigned_zero_point() == 128;
  });
  return symmetric && is_native(Encoding::kByteQuads) ? Encoding::kByteQuads
                                                      : Encoding::kInt16Pairs;
}

bool suits_bfloat16(const ConvShape& shape) {
  return segment_length_of(shape) % 2 == 0 && !supports(ConvAlgorithm::kDepthwise, shape);
}

std::unique_ptr<NarrowLayer> make_narrow_product(const ConvShape& shape, Encoding encoding,
                                                 bool signed_input, int32_t threads) {
  return std::make_unique<NarrowProduct>(shape, encoding, signed_input, threads);
}

}  // namespace mini_infer::cpu
