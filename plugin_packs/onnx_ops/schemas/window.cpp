// Convolution and pooling.
#include "plugin_packs/common/onnx/window.h"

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

REGISTER_SCHEMA("", "Conv", infer_conv).inputs(2, 3);
REGISTER_SCHEMA("", "ConvTranspose", infer_conv_transpose).inputs(2, 3);
REGISTER_SCHEMA("", "MaxPool", infer_pool).outputs(1, 2).carries_range();
REGISTER_SCHEMA("", "AveragePool", infer_pool).carries_range();
REGISTER_SCHEMA("", "LpPool", infer_pool).versions(2).carries_range();
REGISTER_SCHEMA("", "GlobalAveragePool", infer_global_pool).carries_range();
REGISTER_SCHEMA("", "GlobalMaxPool", infer_global_pool).carries_range();

}  // namespace
}  // namespace mini_infer::onnx_ops
