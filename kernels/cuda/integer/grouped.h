// Integer convolutions in groups, which are too narrow for the tensor cores.
#pragma once

#include "kernels/cuda/integer/layer.h"

namespace mini_infer::cuda {

// The layer's input channels are those of one group.
struct GroupedIntegerLayer {
  // Wider groups are faster on the tensor cores, even as floats.
  static constexpr int64_t kMostGroupChannels = 32;
  static constexpr int kWordBytes = 4;

  IntegerLayer layer;
  int64_t groups = 1;

  bool is_depthwise() const { return layer.input_channels == 1 && layer.output_channels == groups; }

  bool has_kernel() const {
    return is_depthwise() ||
           (layer.input_channels % kWordBytes == 0 && layer.input_channels <= kMostGroupChannels &&
            layer.output_channels / groups % kWordBytes == 0);
  }

  // The packed weights are every filter's scale, every filter's sum, and then the weights as
  // [tap][word of the group's channels][filter][channel of the word].
  int64_t padded_filters() const {
    return ceil_div(layer.output_channels, IntegerPacking::kLaneFilters) *
           IntegerPacking::kLaneFilters;
  }

  int64_t taps() const { return int64_t{layer.height.size} * layer.width.size; }

  size_t packed_bytes() const {
    return padded_filters() * (sizeof(float) + sizeof(int32_t) + taps() * layer.input_channels);
  }
};

void pack_grouped_weights(const GroupedIntegerLayer& grouped, const IntegerWeights& weights,
                          std::byte* packed);

void run_grouped_layer(const GroupedIntegerLayer& grouped, const IntegerBuffers& buffers,
                       cudaStream_t stream);

}  // namespace mini_infer::cuda
