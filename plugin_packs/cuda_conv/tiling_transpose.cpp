// Where a transposed convolution's windows tile its output, nothing overlaps. It is then a
// pointwise convolution and a shuffle, and the shuffle becomes one formula with whatever follows
// it.
#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/fusion/target.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/window.h"

namespace mini_infer::cuda_packs {
namespace {

using namespace onnx_ops;

bool tiles_its_output(Node node) {
  const auto param = node.param<ConvTransposeParam>();
  const auto tiles = [](const WindowAxis<Dim>& axis) {
    return axis.kernel.is(axis.stride) && axis.dilation == 1 && axis.pad_begin.is(0) &&
           axis.output.is(axis.input * axis.stride);
  };
  return param.group == 1 &&
         std::ranges::all_of(
             conv_transpose_window(param, node.input(0).shape(), node.input(1).shape()), tiles);
}

void split_tiling_transpose(Node node, Patch& patch) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  if (!weights.is_constant() || !tiles_its_output(node)) {
    return;
  }
  const int spatial = x.rank() - 2;
  const Shape image = x.shape();
  const Shape stored = weights.shape();
  const Dim filters = product(stored, 1, stored.size());

  // The new filters are [tap..., output channel].
  Shape by_tap(stored.begin() + 2, stored.end());
  by_tap.push_back(stored[1]);
  Integers filter_order = axis_range(2, x.rank());
  filter_order.insert(filter_order.end(), {1, 0});
  Shape pointwise = {filters, stored[0]};
  pointwise.resize(x.rank(), 1);

  Builder build(patch);
  Value bias = node.input(2);
  if (bias) {
    bias = add_reshape(patch, build.op("Expand", {bias, patch.add_shape(by_tap)}), {filters});
  }
  const Value products = build.op(
      "Conv",
      {x, add_reshape(patch, add_transpose(patch, weights, filter_order), pointwise), bias});

  // From [image, tap..., channel, place...] to [image, channel, place, tap, place, tap, ...].
  Shape split = {image[0]};
  split.insert(split.end(), by_tap.begin(), by_tap.end());
  split.insert(split.end(), image.begin() + 2, image.end());
  Integers order = {0, spatial + 1};
  for (int axis = 0; axis < spatial; ++axis) {
    order.insert(order.end(), {spatial + 2 + axis, 1 + axis});
  }
  const Value shuffled = add_transpose(patch, add_reshape(patch, products, split), order);
  patch.replace(node.output(), add_reshape(patch, shuffled, node.output().shape()));
}

REGISTER_REWRITE(split_tiling_transpose, "", "ConvTranspose")
    .phase(fusion::kPhaseEpilogue - 1)
    .device(fusion::kCuda.device);

}  // namespace
}  // namespace mini_infer::cuda_packs
