#pragma once

#include "mini_infer/sdk/format.h"
#include "plugin_packs/onnx_ops/movement.h"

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

}  // namespace mini_infer::onnx_ops
