// Products, convolutions and LSTMs whose weights are bytes.
#include "plugin_packs/common/onnx/quantization.h"
#include "plugin_packs/common/onnx/recurrent.h"
#include "plugin_packs/microsoft_ops/layers.h"
#include "plugin_packs/microsoft_ops/quantized.h"

namespace mini_infer::microsoft_ops {
namespace {

void infer_dynamic_matmul(ShapeContext& node) {
  require_type(node, 0, TypeClass::kFloat);
  node.keep_range();
  node.set_output(0, node.input(0).dtype(), matmul_output_shape(node));
}

void translate_dynamic_matmul(Node node, Builder& build) {
  enum Input { kA, kB, kScaleOfB, kZeroPointOfB, kBias };
  build.replace(node.output(), scaled_product(build, quantize_dynamically(build, node.input(kA)),
                                              Quantized::read(node, kB), node.input(kBias)));
}

struct MatMulToFloat {
  enum Input { kA, kB, kScaleOfA, kScaleOfB, kZeroPointOfA, kZeroPointOfB, kBias };
};

void infer_matmul_to_float(ShapeContext& node) {
  require_type(node, MatMulToFloat::kScaleOfA, TypeClass::kFloat);
  node.set_output(0, node.input(MatMulToFloat::kScaleOfA).dtype(), matmul_output_shape(node));
}

void translate_matmul_to_float(Node node, Builder& build) {
  using enum MatMulToFloat::Input;
  const Quantized a{node.input(kA), node.input(kScaleOfA), node.input(kZeroPointOfA)};
  const Quantized b{node.input(kB), node.input(kScaleOfB), node.input(kZeroPointOfB)};
  build.replace(node.output(), scaled_product(build, a, b, node.input(kBias)));
}

void infer_matmul_16(ShapeContext& node) {
  const bool is_signed =
      node.input(0).dtype() == DataType::kInt16 || node.input(1).dtype() == DataType::kInt16;
  node.set_output(0, is_signed ? DataType::kInt32 : DataType::kUInt32, matmul_output_shape(node));
}

void translate_matmul_16(Node node, Builder& build) {
  const DataType dtype = node.output().dtype();
  build.replace(node.output(),
                build.matmul(build.cast(node.input(0), dtype), build.cast(node.input(1), dtype)));
}

// The bias is int32, in the steps of the products. Without a scale of its own, the result is float.
struct QGemmParam : GemmParam {
  enum Input { kA = 0, kB = 3, kBias = 6, kScaleOfY, kZeroPointOfY };
};

void infer_qgemm(ShapeContext& node, const QGemmParam& param) {
  using enum QGemmParam::Input;
  DataType dtype = DataType::kFloat32;
  if (node.input(kScaleOfY)) {
    require_inputs(node, {kZeroPointOfY});
    dtype = node.input(kZeroPointOfY).dtype();
  }
  node.keep_range();
  node.set_output(0, dtype, gemm_shape(node, param, kB));
}

void translate_qgemm(Node node, Builder& build) {
  using enum QGemmParam::Input;
  GemmParam param = node.param<QGemmParam>();
  const Quantized a = Quantized::read(node, kA);
  const Quantized b = Quantized::read(node, kB);

  Value bias = node.input(kBias);
  if (bias) {
    const Value step = build.op("Mul", {a.scale, b.scale});
    bias = build.op("Mul", {build.cast(bias, step.dtype()), step});
  }
  param.beta = param.alpha;

  const Value weights = b.dequantize(build, param.transpose_b ? 0 : 1);
  Value y = build.op("Gemm", {a.dequantize(build), weights, bias}, param);
  if (node.input(kScaleOfY)) {
    y = build.op("QuantizeLinear", {y, node.input(kScaleOfY), node.input(kZeroPointOfY)});
  }
  build.replace(node.output(), y);
}

// The weights are in the standard order, whatever the image's is.
struct QLinearConvParam : ConvParam {
  bool channels_last = false;

  void fields(Fields& field) {
    ConvParam::fields(field);
    field("channels_last", channels_last);
  }
};

void infer_qlinear_conv(ShapeContext& node, const QLinearConvParam& param) {
  using enum QLinearProduct::Input;
  const ChannelOrder order(node.input(kA), param.channels_last);
  require_rank(node, kB, node.input(kA).rank());
  node.keep_range();
  node.set_output(0, node.input(kZeroPointOfY).dtype(),
                  conv_shape(node, param, order, node.input(kB).shape()));
}

void translate_qlinear_conv(Node node, Builder& build) {
  const auto param = node.param<QLinearConvParam>();
  const ChannelOrder order(node.input(0), param.channels_last);
  std::vector<Value> inputs = inputs_of(node);
  inputs[0] = order.to_standard(build, inputs[0]);

  const Value y = build.op<ConvParam>("QLinearConv", inputs, param);
  build.replace(node.output(), order.from_standard(build, y));
}

// It has LSTM's inputs, with both matrices transposed, and then their scales and zero points.
struct DynamicLstm {
  enum Input { kScaleOfWeights = 8, kScaleOfRecurrence = 10 };
};

void infer_dynamic_lstm(ShapeContext& node, const RecurrentParam& param) {
  using enum RecurrentParam::Input;
  refuse_if(param.batch_first, "layout");
  require_inputs(node, {DynamicLstm::kScaleOfWeights, DynamicLstm::kScaleOfRecurrence});
  for (const int input : {kData, kWeights, kRecurrence}) {
    require_rank(node, input, 3);
  }

  const Value x = node.input(kData);
  const Dim hidden = node.input(kRecurrence).dim(1);
  const Shape state = {param.directions(), x.dim(1), hidden};
  node.keep_range();
  node.set_output(RecurrentParam::kAll, x.dtype(), {x.dim(0), state[0], state[1], hidden});
  node.set_output(RecurrentParam::kFinalH, x.dtype(), state);
  node.set_output(RecurrentParam::kFinalC, x.dtype(), state);
}

// A scale is one number for each direction, or one for each of its columns.
Value lstm_matrices(Node node, Builder& build, int input, int scale) {
  const auto as_floats = [&](Value setting) {
    const Shape shape = {setting.dim(0), 1, setting.rank() == 2 ? setting.dim(1) : 1};
    return build.reshape(build.cast(setting, DataType::kFloat32), shape);
  };
  const Value stored = build.cast(node.input(input), DataType::kFloat32);
  const Value steps = build.op("Sub", {stored, as_floats(node.input(scale + 1))});
  return build.swap_last_axes(build.op("Mul", {steps, as_floats(node.input(scale))}));
}

void translate_dynamic_lstm(Node node, Builder& build) {
  using enum RecurrentParam::Input;
  std::vector<Value> inputs = inputs_of(node);
  inputs.resize(DynamicLstm::kScaleOfWeights);
  inputs[kData] = quantize_dynamically(build, inputs[kData]).dequantize(build);
  inputs[kWeights] = lstm_matrices(node, build, kWeights, DynamicLstm::kScaleOfWeights);
  inputs[kRecurrence] = lstm_matrices(node, build, kRecurrence, DynamicLstm::kScaleOfRecurrence);

  const Node lstm = build.patch().add_node({kStockDomain, kRoundingLstm, 1}, inputs,
                                           node.param<RecurrentParam>(), node.output_count());
  for (int index = 0; index < node.output_count(); ++index) {
    build.replace(node.output(index), lstm.output(index));
  }
}

REGISTER_OPERATOR("DynamicQuantizeMatMul", infer_dynamic_matmul, translate_dynamic_matmul)
    .inputs(3, 5);
REGISTER_OPERATOR("MatMulIntegerToFloat", infer_matmul_to_float, translate_matmul_to_float)
    .inputs(4, 7);
REGISTER_OPERATOR("MatMulInteger16", infer_matmul_16, translate_matmul_16).inputs(2);
REGISTER_OPERATOR("QGemm", infer_qgemm, translate_qgemm).inputs(6, 9);
REGISTER_OPERATOR("QLinearConv", infer_qlinear_conv, translate_qlinear_conv).inputs(8, 9);
REGISTER_OPERATOR("DynamicQuantizeLSTM", infer_dynamic_lstm, translate_dynamic_lstm)
    .inputs(3, 12)
    .outputs(0, 3);

}  // namespace
}  // namespace mini_infer::microsoft_ops
