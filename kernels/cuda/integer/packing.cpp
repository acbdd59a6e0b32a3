#include <algorithm>

#include "kernels/cuda/integer/layer.h"

namespace mini_infer::cuda {
namespace {

// Of each eight columns of a product, a lane holds two neighbours.
int64_t column_of(int64_t filter) {
  const int64_t in_group = filter % IntegerPacking::kGroupFilters;
  const int64_t lane = in_group / IntegerPacking::kLaneFilters;
  const int64_t in_lane = in_group % IntegerPacking::kLaneFilters;
  return filter - in_group + in_lane / 2 * 8 + lane * 2 + in_lane % 2;
}

}  // namespace

void pack_integer_weights(const IntegerLayer& layer, const IntegerWeights& weights,
                          std::byte* packed) {
  const IntegerPacking packing(layer);
  std::fill_n(packed, packing.bytes, std::byte{0});
  auto* scales = reinterpret_cast<float*>(packed);
  auto* sums = reinterpret_cast<int32_t*>(packed + packing.sums_offset);
  auto* filters = reinterpret_cast<int8_t*>(packed + packing.filters_offset);

  const int64_t channels = layer.input_channels;
  const int64_t step = weights.filters_last ? layer.output_channels : 1;
  const int64_t filter_step =
      weights.filters_last ? 1 : channels * layer.height.size * layer.width.size;
  const uint8_t sign_flip = weights.is_signed ? 0 : 0x80;

  for (int64_t filter = 0; filter < layer.output_channels; ++filter) {
    scales[filter] = weights.scales[filter % weights.scales.size()];
    const uint8_t* source = static_cast<const uint8_t*>(weights.bytes) + filter * filter_step;
    int8_t* rows = filters + column_of(filter) * layer.filter_bytes();

    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t down = 0; down < layer.height.size; ++down) {
        for (int64_t right = 0; right < layer.width.size; ++right, source += step) {
          const auto weight = static_cast<int8_t>(*source ^ sign_flip);
          rows[down * layer.row_bytes() + right * channels + channel] = weight;
          sums[filter] += weight;
        }
      }
    }
  }
}

}  // namespace mini_infer::cuda
