// Convolution and pooling.
#include "plugin_packs/common/onnx/window.h"

#include "plugin_packs/onnx_ops/schemas/contents.h"

namespace mini_infer::onnx_ops {
namespace {

void infer_conv(ShapeContext& node, const ConvParam& param) {
  const DataType dtype = common_type(node, TypeClass::kFloat);
  node.set_output(0, dtype, conv_output_shape(node, param));
}

void infer_conv_transpose(ShapeContext& node, const ConvTransposeParam& param) {
  const DataType dtype = common_type(node, TypeClass::kFloat);
  check_conv_weights(node, param, 1);
  const Shape x = node.input(0).shape();
  const Shape w = node.input(1).shape();
  node.require(x[1] == w[0], "the input's channels differ from those that the weights expect");

  const Dim channels = w[1] * param.group;
  require_vector(node, 2, channels, "output channel");
  node.set_multiply_adds(x, product(Shape(w.begin() + 1, w.end())));
  node.set_output(0, dtype,
                  window_output_shape(node, channels, conv_transpose_window(param, x, w)));
}

void infer_pool(ShapeContext& node, const PoolParam& param) {
  require_type(node, 0, node.is("MaxPool") ? TypeClass::kNumber : TypeClass::kFloat);
  require_rank(node, 0, 3, kUnbounded);
  require(param.p > 0, "p is ", param.p, ", but must be positive");

  const Value x = node.input(0);
  const Shape shape = window_output_shape(node, x.dim(1), pool_window(param, x.shape()));
  node.set_output(0, x.dtype(), shape);
  node.set_output(1, DataType::kInt64, shape);
}

void infer_global_pool(ShapeContext& node) {
  require_type(node, 0, TypeClass::kFloat);
  require_rank(node, 0, 2, kUnbounded);
  Shape shape = node.input(0).shape();
  std::fill(shape.begin() + 2, shape.end(), 1);
  node.set_output(0, node.input(0).dtype(), shape);
}

void infer_deform_conv(ShapeContext& node, const DeformConvParam& param) {
  const DataType dtype = common_type(node, TypeClass::kFloat);
  Shape shape = conv_output_shape(node, param, DeformConvParam::kWeights, DeformConvParam::kBias);
  node.set_output(0, dtype, shape);

  require(param.offset_group > 0, "offset_group must be positive");
  node.require(node.input(0).dim(1) % param.offset_group == 0,
               "the channels must be a multiple of offset_group");
  shape[1] =
      product(node.input(DeformConvParam::kWeights).shape(), 2, shape.size()) * param.offset_group;
  require_shape(node, DeformConvParam::kMask, shape);
  shape[1] *= std::ssize(shape) - 2;
  require_shape(node, DeformConvParam::kOffsets, shape);
}

void infer_col2im(ShapeContext& node, const Col2ImParam& param) {
  using enum Col2ImParam::Input;
  const Value x = node.input(kColumns);
  require_rank(node, kColumns, 3);
  const int axes = fixed_length(node, kImageShape, 1, MI_MAX_RANK - 2);
  std::optional<Shape> shape = known_sizes(node, kImageShape, axes);
  const std::optional<Shape> block = known_sizes(node, kBlockShape, axes);
  if (!shape || !block) {
    return node.set_output(0, x.dtype(), node.late_shape(axes + 2));
  }

  node.require(product(*block) >= 1, "a block cannot be empty");
  shape->insert(shape->begin(), {x.dim(0), x.dim(1) / product(*block)});
  const Shape positions = window_output_shape(node, 1, slide_window(param, *shape, *block));
  require_shape(node, kColumns,
                {x.dim(0), (*shape)[1] * product(*block), product(positions, 2, axes + 2)});
  node.set_output(0, x.dtype(), *shape);
}

void infer_max_unpool(ShapeContext& node, const MaxUnpoolParam& param) {
  using enum MaxUnpoolParam::Input;
  const Value x = node.input(kData);
  require_rank(node, kData, 2, kUnbounded);
  require(node.input(kIndices).dtype() == DataType::kInt64, "the indices must be int64");
  require_shape(node, kIndices, x.shape());
  if (node.input(kShape)) {
    const std::optional<Shape> given = known_sizes(node, kShape, x.rank());
    return node.set_output(0, x.dtype(), given ? *given : node.late_shape(x.rank()));
  }

  Shape shape = x.shape();
  const size_t axes = shape.size() - 2;
  for (size_t i = 0; i < axes; ++i) {
    const WindowAxis<Dim> axis = declared_axis<Dim>(
        param, axes, i, shape[i + 2], window_entry("kernel_shape", param.kernel_shape, axes, i, 1));
    shape[i + 2] = (axis.input - 1) * axis.stride + axis.kernel - axis.pad_begin - axis.pad_end;
    node.require(shape[i + 2] >= 0, "the pads are larger than the output");
  }
  node.set_output(0, x.dtype(), shape);
}

REGISTER_SCHEMA("", "Conv", infer_conv).inputs(2, 3);
REGISTER_SCHEMA("", "ConvTranspose", infer_conv_transpose).inputs(2, 3);
REGISTER_SCHEMA("", "MaxPool", infer_pool).outputs(1, 2).carries_range();
REGISTER_SCHEMA("", "AveragePool", infer_pool).carries_range();
REGISTER_SCHEMA("", "LpPool", infer_pool).versions(2).carries_range();
REGISTER_SCHEMA("", "GlobalAveragePool", infer_global_pool).carries_range();
REGISTER_SCHEMA("", "GlobalMaxPool", infer_global_pool).carries_range();
REGISTER_SCHEMA("", "DeformConv", infer_deform_conv).versions(19).inputs(3, 5);
REGISTER_SCHEMA("", "Col2Im", infer_col2im).versions(18).inputs(3);
REGISTER_SCHEMA("", "MaxUnpool", infer_max_unpool).versions(9).inputs(2, 3);

}  // namespace
}  // namespace mini_infer::onnx_ops
