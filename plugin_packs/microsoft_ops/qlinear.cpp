// The QLinear family: a standard operator between DequantizeLinear and QuantizeLinear.
#include "plugin_packs/common/onnx/elementwise.h"
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/quantization.h"
#include "plugin_packs/microsoft_ops/layers.h"
#include "plugin_packs/microsoft_ops/quantized.h"

namespace mini_infer::microsoft_ops {
namespace {

// Each operand is three inputs in a row, and the result's scale and zero point follow them.
constexpr int kInputsOfOperand = 3;

Value dequantized(Node node, Builder& build, int first) {
  return Quantized::read(node, first).dequantize(build);
}

void replace_quantized(Node node, Builder& build, Value result, int scale) {
  const Value given = node.input(scale + 1);
  const Value zero_point = given ? given : build.like(node.output(), 0);
  build.replace(node.output(), build.op("QuantizeLinear", {result, node.input(scale), zero_point}));
}

std::string standard_name(Node node) {
  return std::string(node.op_type().substr(std::string_view("QLinear").size()));
}

void set_quantized_output(ShapeContext& node, int like, const Shape& shape) {
  require_type(node, like, TypeClass::kInteger);
  node.keep_range();
  node.set_output(0, node.input(like).dtype(), shape);
}

void infer_unary(ShapeContext& node) {
  set_quantized_output(node, 0, node.input(0).shape());
}

template <class Param>
void translate_unary(Node node, Builder& build) {
  const Value y =
      build.op(standard_name(node).c_str(), {dequantized(node, build, 0)}, node.param<Param>());
  replace_quantized(node, build, y, kInputsOfOperand);
}

void infer_binary(ShapeContext& node) {
  require_inputs(node, {kInputsOfOperand});
  set_quantized_output(node, 0,
                       node.broadcast(node.input(0).shape(), node.input(kInputsOfOperand).shape()));
}

void translate_binary(Node node, Builder& build) {
  const Value a = dequantized(node, build, 0);
  const Value b = dequantized(node, build, kInputsOfOperand);
  replace_quantized(node, build, build.op(standard_name(node).c_str(), {a, b}),
                    2 * kInputsOfOperand);
}

struct QLinearWhere {
  enum Input { kCondition, kX = 1, kY = 4, kScaleOfResult = 7 };
};

void infer_where(ShapeContext& node) {
  using enum QLinearWhere::Input;
  const Shape both = node.broadcast(node.input(kX).shape(), node.input(kY).shape());
  set_quantized_output(node, kX, node.broadcast(node.input(kCondition).shape(), both));
}

void translate_where(Node node, Builder& build) {
  using enum QLinearWhere::Input;
  const Value y = build.op("Where", {node.input(kCondition), dequantized(node, build, kX),
                                     dequantized(node, build, kY)});
  replace_quantized(node, build, y, kScaleOfResult);
}

// Here the result's scale and zero point come first.
struct QLinearConcatParam {
  static constexpr int kFirstOperand = 2;

  int64_t axis = 0;

  void fields(Fields& field) { field.required("axis", axis); }
};

void infer_concat(ShapeContext& node, const QLinearConcatParam& param) {
  constexpr int kFirst = QLinearConcatParam::kFirstOperand;
  Shape shape = node.input(kFirst).shape();
  const int axis = normalize_axis(param.axis, node.input(kFirst).rank());
  for (int input = kFirst + kInputsOfOperand; input < node.input_count();
       input += kInputsOfOperand) {
    shape[axis] += node.input(input).dim(axis);
  }
  set_quantized_output(node, 1, shape);
}

void translate_concat(Node node, Builder& build) {
  std::vector<Value> parts;
  for (int input = QLinearConcatParam::kFirstOperand; input < node.input_count();
       input += kInputsOfOperand) {
    parts.push_back(dequantized(node, build, input));
  }
  const int axis = normalize_axis(node.param<QLinearConcatParam>().axis, node.output().rank());
  replace_quantized(node, build, build.concat(parts, axis), 0);
}

struct QLinearSoftmaxParam {
  int64_t axis = -1;
  int64_t opset = 13;

  void fields(Fields& field) {
    field("axis", axis);
    field.required("opset", opset);
  }
};

void translate_softmax(Node node, Builder& build) {
  const auto param = node.param<QLinearSoftmaxParam>();
  const Operator softmax{"", "Softmax", param.opset < 13 ? 11 : 13};
  const Value y = build.patch()
                      .add_node(softmax, {dequantized(node, build, 0)}, SoftmaxParam{param.axis})
                      .output();
  replace_quantized(node, build, y, kInputsOfOperand);
}

// The global form has no window.
struct QLinearPoolParam : PoolParam {
  bool channels_last = false;

  void fields(Fields& field) {
    PoolParam::fields(field);
    field("channels_last", channels_last);
  }
};

void infer_average_pool(ShapeContext& node, const QLinearPoolParam& param) {
  set_quantized_output(node, 0, pool_shape(node, param, {node.input(0), param.channels_last}));
}

void infer_global_average_pool(ShapeContext& node, const QLinearPoolParam& param) {
  const ChannelOrder order(node.input(0), param.channels_last);
  Shape shape = order.to_standard(node.input(0).shape());
  std::fill(shape.begin() + 2, shape.end(), 1);
  set_quantized_output(node, 0, order.from_standard(shape));
}

void translate_pool(Node node, Builder& build) {
  const auto param = node.param<QLinearPoolParam>();
  const ChannelOrder order(node.input(0), param.channels_last);
  Quantized image = Quantized::read(node, 0);
  image.stored = order.to_standard(build, image.stored);

  const Value x = image.dequantize(build);
  const Value y = node.is("QLinearAveragePool", kDomain)
                      ? build.op<PoolParam>("AveragePool", {x}, param)
                      : build.op("GlobalAveragePool", {x});
  replace_quantized(node, build, order.from_standard(build, y), kInputsOfOperand);
}

void infer_quantize(ShapeContext& node, const QuantizeParam& /*param*/) {
  const Value zero_point = node.input(QuantizeParam::kZeroPoint);
  node.keep_range();
  node.set_output(0, zero_point ? zero_point.dtype() : DataType::kUInt8, node.input(0).shape());
}

void infer_dequantize(ShapeContext& node, const QuantizeParam& /*param*/) {
  node.set_output(0, node.input(QuantizeParam::kScale).dtype(), node.input(0).shape());
}

// They had 16-bit and 4-bit integers before the standard ones did.
void translate_conversion(Node node, Builder& build) {
  const std::string name(node.op_type());
  build.replace(node.output(),
                build.op(name.c_str(), inputs_of(node), node.param<QuantizeParam>()));
}

REGISTER_OPERATOR("QLinearSigmoid", infer_unary, translate_unary<NoParam>).inputs(2, 5);
REGISTER_OPERATOR("QLinearLeakyRelu", infer_unary, translate_unary<LeakyReluParam>)
    .inputs(2, 5)
    .fields<LeakyReluParam>();
REGISTER_OPERATOR("QLinearAdd", infer_binary, translate_binary).inputs(2, 8);
REGISTER_OPERATOR("QLinearMul", infer_binary, translate_binary).inputs(2, 8);
REGISTER_OPERATOR("QLinearWhere", infer_where, translate_where).inputs(9);
REGISTER_OPERATOR("QLinearConcat", infer_concat, translate_concat).inputs(5, kUnbounded);
REGISTER_OPERATOR("QLinearSoftmax", infer_unary, translate_softmax)
    .inputs(2, 5)
    .fields<QLinearSoftmaxParam>();
REGISTER_OPERATOR("QLinearAveragePool", infer_average_pool, translate_pool).inputs(2, 5);
REGISTER_OPERATOR("QLinearGlobalAveragePool", infer_global_average_pool, translate_pool).inputs(5);
REGISTER_OPERATOR("QuantizeLinear", infer_quantize, translate_conversion, small_types())
    .inputs(2, 3);
REGISTER_OPERATOR("DequantizeLinear", infer_dequantize, translate_conversion, small_types())
    .inputs(2, 3);

}  // namespace
}  // namespace mini_infer::microsoft_ops
