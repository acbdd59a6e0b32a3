// A nearest or linear Resize of fixed sizes becomes Gathers by constant indices, and their weighted
// sum. Those make one formula, for all axes and with whatever follows.
#include <map>

#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/expression/grouping.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/resize.h"

namespace mini_infer::cuda_packs {
namespace {

using namespace onnx_ops;

// With more, a formula would gather too many elements for each that it makes.
constexpr size_t kMostResizedAxes = 2;
constexpr int64_t kLongestResizedAxis = 1 << 16;

// The axes that change, if their sizes are fixed.
std::optional<std::map<int, ResizeAxis>> fixed_resize_axes(Node node, const Resizing& resizing) {
  const Value x = node.input(0);
  const Value listed = node.input(resizing.scales_input);
  const std::vector<float> scales =
      listed ? listed.constant().to_vector<float>() : resizing.param.scales;
  const std::vector<int> resized = axes_or_all(resizing.param.axes, x.rank());

  std::map<int, ResizeAxis> axes;
  for (size_t index = 0; index < resized.size(); ++index) {
    const Dim from = x.dim(resized[index]);
    const Dim to = node.output().dim(resized[index]);
    if (from.is(to) && (scales.empty() || scales[index] == 1)) {
      continue;
    }
    const int64_t input = from.number().value_or(0);
    const int64_t output = to.number().value_or(0);
    if (std::min(input, output) == 0 || std::max(input, output) > kLongestResizedAxis) {
      return std::nullopt;
    }
    axes[resized[index]] = {input, output,
                            scales.empty()
                                ? static_cast<double>(output) / static_cast<double>(input)
                                : intended_scale(scales[index])};
  }
  return axes;
}

// An infinity that has no weight must not make a NaN, so the other tap takes its place.
void share_lone_taps(ResizeTaps& taps) {
  for (size_t tap = 0; tap < taps.weights.size(); ++tap) {
    if (taps.weights[tap] == 0) {
      const size_t other = tap ^ 1;
      taps.indices[tap] = taps.indices[other];
      taps.weights[tap] = taps.weights[other] /= 2;
    }
  }
}

Value add_taps(Builder& build, Value x, int axis, ResizeTaps taps) {
  const int64_t outputs = std::ssize(taps.indices) / taps.count;
  const auto constant = [&]<class T>(TypeTag<T>, const auto& table, int tap, const Integers& dims) {
    return build.patch().add_constant<T>(dims, [&](T* data) {
      for (int64_t output = 0; output < outputs; ++output) {
        data[output] = static_cast<T>(table[output * taps.count + tap]);
      }
    });
  };
  const auto gathered = [&](int tap) {
    return build.op("Gather", {x, constant(TypeTag<int32_t>(), taps.indices, tap, {outputs})},
                    with_field("axis", int64_t{axis}));
  };
  if (taps.count == 1) {
    return gathered(0);
  }

  share_lone_taps(taps);
  Integers dims = {outputs};
  dims.resize(x.rank() - axis, 1);
  const auto weighted = [&](int tap) {
    Value weights;
    TypeList<float, Half, BFloat16>::visit(
        x.dtype(), [&](auto type) { weights = constant(type, taps.weights, tap, dims); });
    return build.op("Mul", {gathered(tap), weights});
  };
  return build.op("Add", {weighted(0), weighted(1)});
}

void spell_resize(Node node, Patch& patch) {
  const Resizing resizing(node);
  Value x = node.input(0);
  if (!TypeList<float, Half, BFloat16>::contains(x.dtype()) || !fixed_by_shapes(node, 1) ||
      resizing.mode == ResizeMode::kCubic || resizing.param.antialias || resizing.crops() ||
      resizing.policy != AspectPolicy::kStretch ||
      expression::express(fusion::kCuda, {node}, {node.output()})) {
    return;
  }
  const auto axes = fixed_resize_axes(node, resizing);
  if (!axes || axes->size() > kMostResizedAxes) {
    return;
  }

  Builder build(patch);
  for (const auto& [axis, sizes] : *axes) {
    x = add_taps(build, x, axis, resize_taps(resizing, sizes));
  }
  patch.replace(node.output(), x);
}

REGISTER_REWRITE(spell_resize, "", "Resize")
    .phase(expression::kPhaseFormulas - 1)
    .device(fusion::kCuda.device);
REGISTER_REWRITE(spell_resize, "", "Upsample")
    .phase(expression::kPhaseFormulas - 1)
    .device(fusion::kCuda.device);

}  // namespace
}  // namespace mini_infer::cuda_packs
