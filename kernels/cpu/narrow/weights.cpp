#include "kernels/cpu/narrow/weights.h"

#include <algorithm>
#include <atomic>

#include "kernels/cpu/conv/padded_image.h"
#include "kernels/cpu/narrow/matrix_unit.h"

namespace mini_infer::cpu {
namespace {

// 255 * 128 is the most that a sum of 16 bits holds.
constexpr int32_t kMaxPairSum = 128;
constexpr int64_t kPairsPerExcess = 64;

// Only weights of one sign can pass the limit together, and their sum shows it.
int32_t excess_of(int32_t first, int32_t second) {
  return first + second - std::clamp(first + second, -kMaxPairSum, kMaxPairSum);
}

}  // namespace

// One panel's filters, with their elements in the order of the product's depth.
class NarrowPacking::PanelSource {
 public:
  PanelSource(const NarrowPacking& packing, const NarrowWeights& weights,
              std::span<const int64_t> order, int64_t index)
      : group(index / packing.layout_.panels()),
        panel(index % packing.layout_.panels()),
        first_filter(group * (packing.shape_.output_channels / packing.shape_.groups) +
                     packing.layout_.first_column(panel)),
        columns(packing.layout_.columns(panel)),
        weights_(weights),
        order_(order),
        filter_stride_(weights.filters_last ? 1 : packing.filter_size_),
        element_stride_(weights.filters_last ? packing.shape_.output_channels : 1) {}

  int32_t integer(int64_t place, int64_t column) const {
    return order_[place] < 0
               ? 0
               : weights_.steps_from_zero(first_filter + column, index(place, column));
  }

  uint32_t bfloat16(int64_t place, int64_t column) const {
    const auto* floats = static_cast<const float*>(weights_.data);
    return order_[place] < 0 ? 0 : to_bfloat16(floats[index(place, column)]);
  }

  float scale(int64_t column) const { return weights_.quantizations[first_filter + column].scale; }

  int64_t group;
  int64_t panel;
  int64_t first_filter;
  int64_t columns;

 private:
  int64_t index(int64_t place, int64_t column) const {
    return (first_filter + column) * filter_stride_ + order_[place] * element_stride_;
  }

  const NarrowWeights& weights_;
  std::span<const int64_t> order_;
  int64_t filter_stride_;
  int64_t element_stride_;
};

NarrowPacking::NarrowPacking(const ConvShape& shape, Encoding encoding)
    : shape_(shape),
      encoding_(encoding),
      filter_size_(shape.window.taps() * (shape.input_channels / shape.groups)),
      segment_length_(is_tiled(encoding) ? filter_size_ : segment_length_of(shape)),
      segment_words_(round_up(divide_up(segment_length_, elements_per_word(encoding)),
                              is_tiled(encoding) ? kWordsPerStep : 1)),
      depth_(filter_size_ / segment_length_ * segment_words_),
      layout_(depth_, shape.output_channels / shape.groups,
              is_tiled(encoding) ? TileWidths{kSquareSize, kSquareSize} : tile_widths()),
      scales_(shape.groups * layout_.size()),
      sums_(scales_ + shape.output_channels),
      first_excesses_(sums_ + shape.output_channels),
      excesses_(first_excesses_ + all_panels() + 1) {}

int64_t NarrowPacking::bytes() const {
  return excesses_ * kWordBytes + most_excesses() * sizeof(Excess);
}

int64_t NarrowPacking::most_excesses() const {
  const int64_t pairs = 2 * depth_ * shape_.output_channels;
  return encoding_ == Encoding::kLimitedByteQuads ? pairs / kPairsPerExcess : 0;
}

std::span<const Excess> NarrowPacking::excesses(const std::byte* packed, int64_t group,
                                                int64_t panel) const {
  const int32_t* first = at<int32_t>(packed, first_excesses_) + group * layout_.panels() + panel;
  return {at<Excess>(packed, excesses_) + first[0], at<Excess>(packed, excesses_) + first[1]};
}

// The index within a filter of each element of a window, or -1 for those that fill a word.
std::vector<int64_t> NarrowPacking::depth_order() const {
  const int64_t group_inputs = shape_.input_channels / shape_.groups;
  const int64_t padded_length = segment_words_ * elements_per_word(encoding_);
  std::vector<int64_t> order(depth_ * elements_per_word(encoding_), -1);
  for (int64_t i = 0; i < filter_size_; ++i) {
    order[i / segment_length_ * padded_length + i % segment_length_] =
        i % group_inputs * shape_.window.taps() + i / group_inputs;
  }
  return order;
}

bool NarrowPacking::has_few_excesses(const NarrowWeights& weights, const Parallel& parallel) const {
  const std::vector<int64_t> order = depth_order();
  std::atomic<int64_t> total = 0;
  parallel.for_each(all_panels(), [&](int64_t index, int32_t /*worker*/) {
    const PanelSource source(*this, weights, order, index);
    int64_t count = 0;
    for (int64_t place = 0; place < std::ssize(order); place += 2) {
      for (int64_t column = 0; column < source.columns; ++column) {
        count += excess_of(source.integer(place, column), source.integer(place + 1, column)) != 0;
      }
    }
    total += count;
  });
  return total <= most_excesses();
}

void NarrowPacking::pack(const NarrowWeights& weights, std::byte* packed,
                         const Parallel& parallel) const {
  const std::vector<int64_t> order = depth_order();
  std::vector<std::vector<Excess>> excesses(all_panels());
  parallel.for_each(all_panels(), [&](int64_t index, int32_t /*worker*/) {
    excesses[index] = pack_panel(PanelSource(*this, weights, order, index), packed);
  });

  auto* first = at<int32_t>(packed, first_excesses_);
  first[0] = 0;
  for (const std::vector<Excess>& of_panel : excesses) {
    std::copy(of_panel.begin(), of_panel.end(), at<Excess>(packed, excesses_) + first[0]);
    first[1] = first[0] + of_panel.size();
    ++first;
  }
}

std::vector<Excess> NarrowPacking::pack_panel(const PanelSource& source, std::byte* packed) const {
  const int64_t width = layout_.padded_columns(source.panel);
  auto* words = at<uint32_t>(packed, source.group * layout_.size() + layout_.offset(source.panel));
  std::fill_n(words, depth_ * width, 0);

  if (is_bfloat16(encoding_)) {
    for (int64_t word = 0; word < depth_; ++word, words += width) {
      for (int64_t column = 0; column < source.columns; ++column) {
        words[column] = source.bfloat16(2 * word, column) | source.bfloat16(2 * word + 1, column)
                                                                << 16;
      }
    }
    return {};
  }

  auto* sums = at<int32_t>(packed, sums_ + source.first_filter);
  for (int64_t column = 0; column < source.columns; ++column) {
    *at<float>(packed, scales_ + source.first_filter + column) = source.scale(column);
    sums[column] = 0;
  }

  const int64_t per_word = elements_per_word(encoding_);
  const int64_t padded_length = segment_words_ * per_word;
  const int64_t bits = 8 * element_bytes(encoding_);
  const uint32_t mask = (1U << bits) - 1;
  std::vector<Excess> excesses;
  for (int64_t place = 0; place < depth_ * per_word; place += 2) {
    uint32_t* row = words + place / per_word * width;
    const int64_t shift = place % per_word * bits;
    for (int64_t column = 0; column < source.columns; ++column) {
      int32_t first = source.integer(place, column);
      const int32_t second = source.integer(place + 1, column);
      sums[column] += first + second;
      if (encoding_ == Encoding::kLimitedByteQuads && excess_of(first, second) != 0) {
        excesses.push_back({static_cast<uint16_t>(place / padded_length),
                            static_cast<uint16_t>(place % padded_length),
                            static_cast<int16_t>(excess_of(first, second)),
                            static_cast<uint16_t>(column)});
        first -= excesses.back().amount;
      }
      row[column] |= ((first & mask) | (second & mask) << bits) << shift;
    }
  }
  return excesses;
}

Encoding integer_encoding_for(const ConvShape& shape, const NarrowWeights& weights,
                              const Parallel& parallel) {
  const auto is_symmetric = [](const Quantization& each) {
    return each.unsigned_zero_point() == 128;
  };
  if (!std::all_of(weights.quantizations.begin(), weights.quantizations.end(), is_symmetric)) {
    return Encoding::kInt16Pairs;
  }
  if (suits_tiles(shape) && is_native(Encoding::kByteTiles)) {
    return Encoding::kByteTiles;
  }
  if (is_native(Encoding::kByteQuads)) {
    return Encoding::kByteQuads;
  }
  const bool limits_pay =
      is_native(Encoding::kLimitedByteQuads) &&
      NarrowPacking(shape, Encoding::kLimitedByteQuads).has_few_excesses(weights, parallel);
  return limits_pay ? Encoding::kLimitedByteQuads : Encoding::kInt16Pairs;
}

}  // namespace mini_infer::cpu
