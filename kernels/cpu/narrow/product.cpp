// An integer layer as a product of its windows and its weights.

#include <algorithm>
#include <cstring>

#include "kernels/cpu/conv/padded_image.h"
#include "kernels/cpu/narrow/layer.h"
#include "kernels/cpu/narrow/strip.h"
#include "kernels/cpu/narrow/weights.h"
#include "kernels/cpu/partition.h"

namespace mini_infer::cpu {
namespace {

// Columns that are finished together: a cache line of bytes, and a whole number of panels.
constexpr int64_t kBandColumns = 64;
constexpr int64_t kSumsBytes = kMaxBlockRows * kBandColumns * kWordBytes;

bool can_read_in_place(const ConvShape& shape, Encoding encoding, bool signed_input) {
  return element_bytes(encoding) == 1 && signed_input == has_signed_inputs(encoding) &&
         segment_length_of(shape) % elements_per_word(encoding) == 0;
}

template <int kRows>
void add_excesses_to_rows(const NarrowStrip& strip, int64_t first_row,
                          std::span<const Excess> excesses) {
  const std::byte* rows[kRows];
  std::copy_n(&strip.rows[first_row], kRows, rows);
  const int64_t* segment_offsets = strip.segment_offsets.data();
  const int64_t shift = strip.shift;
  auto* sums = reinterpret_cast<int32_t*>(strip.sums) + first_row * kBandColumns;

  for (const Excess excess : excesses) {
    const int64_t offset = segment_offsets[excess.segment] + shift + excess.position;
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      sums[row * kBandColumns + excess.column] +=
          static_cast<uint8_t>(rows[row][offset]) * excess.amount;
    }
  }
}

void add_excesses(const NarrowStrip& strip, std::span<const Excess> excesses) {
  const int64_t rows = excesses.empty() ? 0 : std::ssize(strip.rows);
  int64_t row = 0;
  for (; row + kTileRows <= rows; row += kTileRows) {
    add_excesses_to_rows<kTileRows>(strip, row, excesses);
  }
  for (; row < rows; ++row) {
    add_excesses_to_rows<1>(strip, row, excesses);
  }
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
        packing_(shape, encoding),
        group_bands_(divide_up(group_outputs_, kBandColumns)) {}

  int64_t packed_bytes() const override { return packing_.bytes(); }

  void pack(const NarrowWeights& weights, std::byte* packed,
            const Parallel& parallel) const override {
    packing_.pack(weights, packed, parallel);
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
                               .depth = packing_.depth(),
                               .block_depth = packing_.depth(),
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
  // What stands for zero in the staged image. Only bytes keep their zero point.
  int32_t staged_zero(const NarrowInput& input) const {
    if (element_bytes(encoding_) > 1) {
      return 0;
    }
    return input.quantization->unsigned_zero_point() - (has_signed_inputs(encoding_) ? 128 : 0);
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
    const int64_t bytes = element_bytes(encoding_);
    windows_.for_each_row(block.rows, [&](int64_t offset) { *next++ = input + offset * bytes; });

    const std::byte* packed = operands.packed_weights;
    const std::span<const uint32_t> words = packing_.words(packed);
    const PanelLayout& layout = packing_.layout();
    NarrowStrip strip{.encoding = encoding_,
                      .rows = {rows, next},
                      .segment_offsets = windows_.segment_offsets,
                      .segment_words = packing_.segment_words(),
                      .sums_stride = kBandColumns};
    Sums sums{.data = block_sums,
              .stride = kBandColumns,
              .rows = block.rows,
              .output_stride = shape_.output_channels,
              .weight_scales = packing_.scales(packed),
              .weight_sums = packing_.sums(packed),
              .input_scale = operands.input.quantization->scale,
              .input_zero_point = staged_zero(operands.input)};

    const int64_t band_panels = kBandColumns / tile_widths().panel;
    for (int64_t band = block.panels.begin; band < block.panels.end; ++band) {
      const int64_t group = band / group_bands_;
      const int64_t first_panel = band % group_bands_ * band_panels;
      const int64_t first_column = layout.first_column(first_panel);
      strip.shift = group * group_inputs_;

      const int64_t end_panel = std::min(first_panel + band_panels, layout.panels());
      for (int64_t panel = first_panel; panel < end_panel; ++panel) {
        const int64_t offset = group * layout.size() + layout.offset(panel);
        strip.panel = &words[offset];
        strip.columns = layout.padded_columns(panel);
        strip.sums = block_sums + layout.first_column(panel) - first_column;
        if (prefetches) {
          const size_t size = packing_.depth() * strip.columns;
          strip.upcoming =
              words.subspan(offset + size, std::min(size, words.size() - offset - size));
        }
        multiply_narrow_strip(strip);
        add_excesses(strip, packing_.excesses(packed, group, panel));
      }

      sums.columns.begin = group * group_outputs_ + first_column;
      sums.columns.end = sums.columns.begin + std::min(kBandColumns, group_outputs_ - first_column);
      finish_sums(sums, operands.epilogue);
    }
  }

  ConvShape shape_;
  Encoding encoding_;
  int64_t threads_;
  PaddedImage image_;
  RowGrid windows_;
  int64_t group_inputs_;
  int64_t group_outputs_;
  NarrowPacking packing_;
  int64_t group_bands_;
};

}  // namespace

std::unique_ptr<NarrowLayer> make_integer_product(const ConvShape& shape, Encoding encoding,
                                                  bool signed_input, int32_t threads) {
  if (is_tiled(encoding)) {
    return make_tiled_product(shape, encoding, threads);
  }
  return std::make_unique<NarrowProduct>(shape, encoding, signed_input, threads);
}

}  // namespace mini_infer::cpu
