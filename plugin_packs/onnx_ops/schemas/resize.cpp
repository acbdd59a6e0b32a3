// Resize and Upsample.
#include "plugin_packs/common/onnx/resize.h"

#include "plugin_packs/onnx_ops/schemas/contents.h"

namespace mini_infer::onnx_ops {
namespace {

// The product is rounded to float32 first, so that 10 * 0.7 is 7, as the model's author meant.
Dim scaled_dim(ShapeContext& node, Dim size, float scale) {
  constexpr float kLargestScale = 1e9F;
  require(scale > 0 && scale < kLargestScale, "a scale is ", scale, ", but must be positive");

  // Scales such as 2 and 0.5 are exact, and keep a dynamic size an expression.
  constexpr int64_t kDenominator = 64;
  if (const float numerator = scale * kDenominator; numerator == std::floor(numerator)) {
    return size * static_cast<int64_t>(numerator) / kDenominator;
  }
  if (const auto number = size.number()) {
    return static_cast<int64_t>(static_cast<float>(*number) * scale);
  }
  return node.late_dim();
}

std::optional<Shape> dims_from_scales(ShapeContext& node, const Resizing& resizing, Shape dims) {
  std::vector<float> scales = resizing.param.scales;
  if (node.input(resizing.scales_input)) {
    require_type(node, resizing.scales_input, TypeClass::kFloat);
    const std::optional<Tensor> given = node.contents(resizing.scales_input);
    if (!given) {
      return std::nullopt;
    }
    scales = given->to_vector<float>();
  }

  require(scales.size() == dims.size(), "scales has ", scales.size(), " entries, but needs ",
          dims.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    dims[i] = scaled_dim(node, dims[i], scales[i]);
  }
  return dims;
}

std::optional<Shape> dims_from_sizes(ShapeContext& node, const Resizing& resizing, Shape dims) {
  std::optional<Shape> sizes = list_of_dims(node, resizing.sizes_input);
  if (!sizes) {
    return std::nullopt;
  }
  require(sizes->size() == dims.size(), "sizes has ", sizes->size(), " entries, but needs ",
          dims.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    node.require((*sizes)[i] >= 0, "a size is negative");
    node.require(min((*sizes)[i], 1) <= dims[i], "an empty axis cannot be enlarged");
  }
  if (resizing.policy == AspectPolicy::kStretch) {
    return sizes;
  }

  const std::optional<Integers> from = numbers(dims);
  const std::optional<Integers> to = list_of_numbers(node, resizing.sizes_input);
  if (!from || !to) {
    return std::nullopt;
  }
  const double scale = common_scale(resizing.policy, *from, *to);
  for (size_t i = 0; i < dims.size(); ++i) {
    dims[i] = std::llround(scale * static_cast<double>((*from)[i]));
  }
  return dims;
}

void infer_resize(ShapeContext& node) {
  const Resizing resizing(node);
  const Value x = node.input(0);
  const std::vector<int> axes = axes_or_all(resizing.param.axes, x.rank());

  const bool has_sizes = static_cast<bool>(node.input(resizing.sizes_input));
  require(has_sizes != (node.input(resizing.scales_input) || !resizing.param.scales.empty()),
          "exactly one of scales and sizes must be given");
  require_vector(node, resizing.roi_input, 2 * std::ssize(axes), "end of each resized axis");

  Shape dims;
  for (const int axis : axes) {
    dims.push_back(x.dim(axis));
  }
  const std::optional<Shape> resized =
      has_sizes ? dims_from_sizes(node, resizing, dims) : dims_from_scales(node, resizing, dims);

  Shape shape = x.shape();
  for (size_t i = 0; i < axes.size(); ++i) {
    shape[axes[i]] = resized ? (*resized)[i] : node.late_dim();
  }
  node.set_output(0, x.dtype(), shape);
}

REGISTER_SCHEMA("", "Resize", infer_resize)
    .versions(10)
    .inputs(1, 4)
    .fields<ResizeParam>()
    .carries_range();
REGISTER_SCHEMA("", "Upsample", infer_resize)
    .versions(7)
    .inputs(1, 2)
    .fields<ResizeParam>()
    .carries_range();

}  // namespace
}  // namespace mini_infer::onnx_ops
