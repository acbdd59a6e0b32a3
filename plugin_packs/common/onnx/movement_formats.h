// The changes of shape that move no byte of a channels-last tensor.
#pragma once

#include "mini_infer/sdk/format.h"
#include "plugin_packs/common/onnx/movement.h"

namespace mini_infer::onnx_ops {

// A Transpose can change the layout as well. Where the two cancel, no byte moves.
inline void add_transpose_formats(Formats& formats) {
  const int rank = formats.node().input(0).rank();
  const std::vector<int> permutation = formats.node().param<TransposeParam>().permutation(rank);
  const auto cost = [&](bool to_end) {
    return permutation == moving_channels(rank, to_end) ? 0 : 1;
  };

  formats.add().cost(1);
  formats.add().input(0, kChannelsLast).cost(cost(true));
  formats.add().output(0, kChannelsLast).cost(cost(false));
  formats.add(kChannelsLast).cost(1);
}

// For a reshape in which only the spatial axes change, as between an image and a row of patches.
inline void add_pixel_view_format(Formats& formats) {
  const Value x = formats.node().input(0);
  const Value y = formats.node().output();
  if (min(x.rank(), y.rank()) >= 3 && x.dim(0).is(y.dim(0)) && x.dim(1).is(y.dim(1))) {
    formats.add().input(0, kChannelsLast).output(0, kChannelsLast).on_host(1);
  }
}

}  // namespace mini_infer::onnx_ops
