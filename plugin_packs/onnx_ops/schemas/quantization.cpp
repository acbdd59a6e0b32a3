// The operators on quantised tensors.
#include "plugin_packs/common/onnx/quantization.h"

#include "plugin_packs/common/onnx/matmul.h"

namespace mini_infer::onnx_ops {
namespace {

void check_scale(const ShapeContext& node, const QuantizeParam& param) {
  const Value x = node.input(QuantizeParam::kData);
  const Value scale = node.input(QuantizeParam::kScale);
  const Value zero_point = node.input(QuantizeParam::kZeroPoint);
  require(param.block_size >= 0, "block_size is negative");

  if (param.block_size == 0 && product(scale.shape()).is(1)) {
    return require_scalar(node, QuantizeParam::kZeroPoint);
  }
  const int axis = normalize_axis(param.axis, x.rank());
  if (param.block_size == 0) {
    require_vector(node, QuantizeParam::kScale, x.dim(axis), "index along the axis");
  } else {
    Shape blocks = x.shape();
    blocks[axis] = ceil_divide(blocks[axis], param.block_size);
    node.require_same_shape(scale.shape(), blocks, "the scale must have an element for each block");
  }
  if (zero_point) {
    node.require_same_shape(zero_point.shape(), scale.shape(),
                            "the zero point must have the scale's shape");
  }
}

void require_scale_type(const ShapeContext& node, TypeClass usual) {
  if (node.input(QuantizeParam::kScale).dtype() != DataType::kFloat8E8M0) {
    require_type(node, QuantizeParam::kScale, usual);
  }
}

void infer_quantize(ShapeContext& node, const QuantizeParam& param) {
  require_type(node, QuantizeParam::kData, TypeClass::kNumber);
  require_scale_type(node, TypeClass::kNumber);
  check_scale(node, param);

  const Value zero_point = node.input(QuantizeParam::kZeroPoint);
  const DataType dtype = param.output_dtype != 0 ? type_from_code(param.output_dtype)
                         : zero_point            ? zero_point.dtype()
                                                 : DataType::kUInt8;
  require(!zero_point || zero_point.dtype() == dtype, "the zero point's type is not output_dtype");
  require(TypeList<int8_t, uint8_t, int16_t, uint16_t>::contains(dtype) || is_small(dtype),
          "cannot quantise to ", dtype);
  node.keep_range();
  node.set_output(0, dtype, node.input(0).shape());
}

void infer_dequantize(ShapeContext& node, const QuantizeParam& param) {
  const Value x = node.input(QuantizeParam::kData);
  const Value zero_point = node.input(QuantizeParam::kZeroPoint);
  if (!is_small(x.dtype())) {
    require_type(node, QuantizeParam::kData, TypeClass::kInteger);
  }
  require_scale_type(node, TypeClass::kFloat);
  require(!zero_point || zero_point.dtype() == x.dtype(),
          "the zero point must have the input's type");
  check_scale(node, param);

  const DataType dtype = param.output_dtype != 0 ? type_from_code(param.output_dtype)
                                                 : node.input(QuantizeParam::kScale).dtype();
  require(is_float(dtype), "output_dtype must be a floating-point type");
  node.set_output(0, dtype, x.shape());
}

void infer_dynamic_quantize(ShapeContext& node) {
  require(node.input(0).dtype() == DataType::kFloat32, "the input must be float32");
  node.keep_range();
  node.set_output(0, DataType::kUInt8, node.input(0).shape());
  node.set_output(1, DataType::kFloat32, {});
  node.set_output(2, DataType::kUInt8, {});
}

void require_bytes(const ShapeContext& node, int input, int zero_point) {
  const DataType dtype = node.input(input).dtype();
  require(dtype == DataType::kInt8 || dtype == DataType::kUInt8, "'", node.input(input).name(),
          "' is ", dtype, ", but must be int8 or uint8");
  require(!node.input(zero_point) || node.input(zero_point).dtype() == dtype, "the zero point of '",
          node.input(input).name(), "' must have its type");
}

// A scale or zero point has one element, or one for each row, column or output channel.
void require_one_or_each(const ShapeContext& node, int input, Dim count) {
  if (const Value value = node.input(input); value && value.rank() <= 1) {
    node.require_broadcasts_to(product(value.shape()), count,
                               "a scale or zero point has the wrong number of elements");
  }
}

// The same for a matrix product's factor, where it may also have the factor's rank.
void check_matrix_setting(const ShapeContext& node, int input, int factor, bool is_left) {
  Shape shape = node.input(factor).shape();
  if (shape.size() < 2) {
    return require_scalar(node, input);
  }
  const size_t summed = shape.size() - (is_left ? 1 : 2);
  require_one_or_each(node, input, shape[shape.size() - (is_left ? 2 : 1)]);
  if (node.input(input) && node.input(input).rank() > 1) {
    shape[summed] = 1;
    require_broadcasts(node, input, shape);
  }
}

void check_conv_setting(const ShapeContext& node, int input, int weights) {
  require_rank(node, input, 0, 1);
  require_one_or_each(node, input, node.input(weights).dim(0));
}

void check_integer_types(const ShapeContext& node) {
  require_bytes(node, IntegerProduct::kA, IntegerProduct::kZeroPointOfA);
  require_bytes(node, IntegerProduct::kB, IntegerProduct::kZeroPointOfB);
}

void infer_matmul_integer(ShapeContext& node) {
  using enum IntegerProduct::Input;
  check_integer_types(node);
  node.set_output(0, DataType::kInt32, matmul_output_shape(node));
  check_matrix_setting(node, kZeroPointOfA, kA, true);
  check_matrix_setting(node, kZeroPointOfB, kB, false);
}

void infer_conv_integer(ShapeContext& node, const ConvParam& param) {
  using enum IntegerProduct::Input;
  check_integer_types(node);
  node.set_output(0, DataType::kInt32, conv_output_shape(node, param, kB, node.input_count()));
  require_scalar(node, kZeroPointOfA);
  check_conv_setting(node, kZeroPointOfB, kB);
}

// Returns the output's type.
DataType check_qlinear_types(ShapeContext& node) {
  using enum QLinearProduct::Input;
  require_bytes(node, kA, kZeroPointOfA);
  require_bytes(node, kB, kZeroPointOfB);
  require_bytes(node, kZeroPointOfY, kZeroPointOfY);
  for (const int scale : {kScaleOfA, kScaleOfB, kScaleOfY}) {
    require_type(node, scale, TypeClass::kFloat);
  }
  require_scalar(node, kScaleOfY);
  require_scalar(node, kZeroPointOfY);
  node.keep_range();
  return node.input(kZeroPointOfY).dtype();
}

void infer_qlinear_matmul(ShapeContext& node) {
  using enum QLinearProduct::Input;
  node.set_output(0, check_qlinear_types(node), matmul_output_shape(node, kA, kB));
  check_matrix_setting(node, kScaleOfA, kA, true);
  check_matrix_setting(node, kZeroPointOfA, kA, true);
  check_matrix_setting(node, kScaleOfB, kB, false);
  check_matrix_setting(node, kZeroPointOfB, kB, false);
}

void infer_qlinear_conv(ShapeContext& node, const ConvParam& param) {
  using enum QLinearProduct::Input;
  node.set_output(0, check_qlinear_types(node), conv_output_shape(node, param, kB, kBias));
  require(!node.input(kBias) || node.input(kBias).dtype() == DataType::kInt32,
          "the bias must be int32");
  require_scalar(node, kScaleOfA);
  require_scalar(node, kZeroPointOfA);
  check_conv_setting(node, kScaleOfB, kB);
  check_conv_setting(node, kZeroPointOfB, kB);
}

REGISTER_SCHEMA("", "QuantizeLinear", infer_quantize)
    .versions(10)
    .inputs(2, 3)
    .accepts(small_types());
REGISTER_SCHEMA("", "DequantizeLinear", infer_dequantize)
    .versions(10)
    .inputs(2, 3)
    .folds_late()
    .accepts(small_types());
REGISTER_SCHEMA("", "DynamicQuantizeLinear", infer_dynamic_quantize).versions(11).outputs(3);
REGISTER_SCHEMA("", "MatMulInteger", infer_matmul_integer).versions(10).inputs(2, 4);
REGISTER_SCHEMA("", "ConvInteger", infer_conv_integer).versions(10).inputs(2, 4);
REGISTER_SCHEMA("", "QLinearMatMul", infer_qlinear_matmul).versions(10).inputs(8);
REGISTER_SCHEMA("", "QLinearConv", infer_qlinear_conv).versions(10).inputs(8, 9);

}  // namespace
}  // namespace mini_infer::onnx_ops
