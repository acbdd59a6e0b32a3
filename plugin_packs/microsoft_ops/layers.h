// The output shapes of layers, for their float and their quantised forms. The data is input 0.
#pragma once

#include "plugin_packs/common/onnx/matmul.h"
#include "plugin_packs/common/onnx/window.h"
#include "plugin_packs/microsoft_ops/translation.h"

namespace mini_infer::microsoft_ops {

inline Shape gemm_shape(const ShapeContext& node, const GemmParam& param, int weights) {
  require_rank(node, 0, 2);
  require_rank(node, weights, 2);
  const auto sizes = gemm_sizes(param, node.input(0).shape(), node.input(weights).shape());
  return {sizes.m, sizes.n};
}

// The weights' shape is in the standard order.
inline Shape conv_shape(const ShapeContext& node, const ConvParam& param, const ChannelOrder& order,
                        const Shape& weights) {
  const Window<Dim> window = conv_window(param, order.to_standard(node.input(0).shape()), weights);
  return order.from_standard(window_output_shape(node, weights[0], window));
}

inline Shape pool_shape(const ShapeContext& node, const PoolParam& param,
                        const ChannelOrder& order) {
  const Shape image = order.to_standard(node.input(0).shape());
  return order.from_standard(window_output_shape(node, image[1], pool_window(param, image)));
}

}  // namespace mini_infer::microsoft_ops
