// Products and convolutions that have taken in a transposition or an activation.
#include "plugin_packs/microsoft_ops/layers.h"
#include "plugin_packs/common/onnx/elementwise.h"
#include "plugin_packs/common/onnx/matmul.h"

namespace mini_infer::microsoft_ops {
namespace {

struct FusedMatMulParam {
  float alpha = 1;
  std::array<bool, 2> transposes_matrix{};
  std::array<bool, 2> transposes_batch{};  // The first axis holds the matrices' rows.

  void fields(Fields& field) {
    field("alpha", alpha);
    field("transA", transposes_matrix[0]);
    field("transB", transposes_matrix[1]);
    field("transBatchA", transposes_batch[0]);
    field("transBatchB", transposes_batch[1]);
  }

  Integers permutation(Node node, int factor) const {
    Integers axes = axis_range(0, node.input(factor).rank());
    if (axes.size() >= 2 && transposes_batch[factor]) {
      std::rotate(axes.begin(), axes.begin() + 1, axes.end() - 1);
    }
    if (axes.size() >= 2 && transposes_matrix[factor]) {
      std::iter_swap(axes.end() - 2, axes.end() - 1);
    }
    return axes;
  }
};

void infer_fused_matmul(ShapeContext& node, const FusedMatMulParam& param) {
  require_rank(node, 0, 1, kUnbounded);
  require_rank(node, 1, 1, kUnbounded);
  const Shape a = permuted(node.input(0).shape(), param.permutation(node, 0));
  const Shape b = permuted(node.input(1).shape(), param.permutation(node, 1));
  node.set_output(0, common_type(node, TypeClass::kFloat), product_shape(node, a, b));
}

void translate_fused_matmul(Node node, Builder& build) {
  const auto param = node.param<FusedMatMulParam>();
  const Value a = build.transpose(node.input(0), param.permutation(node, 0));
  const Value b = build.transpose(node.input(1), param.permutation(node, 1));
  build.replace(node.output(), build.scale(build.op("MatMul", {a, b}), param.alpha));
}

void infer_gemm_fast_gelu(ShapeContext& node) {
  node.set_output(0, common_type(node, TypeClass::kFloat), matmul_output_shape(node));
}

void translate_gemm_fast_gelu(Node node, Builder& build) {
  const Value sum = build.add(build.op("MatMul", {node.input(0), node.input(1)}), node.input(2));
  build.replace(node.output(), build.op("Gelu", {sum}, GeluParam{"tanh"}));
}

// The fields of whichever standard operator a layer names as its activation.
struct ActivationParam {
  std::optional<float> alpha;
  std::optional<float> beta;
  std::optional<float> gamma;

  void fields(Fields& field) {
    field("alpha", alpha);
    field("beta", beta);
    field("gamma", gamma);
  }
};

Value activate(Builder& build, Value x, const std::string& name, const ActivationParam& param) {
  if (name.empty()) {
    return x;
  }
  choice("activation", name,
         {"Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "ParametricSoftplus", "Relu",
          "ScaledTanh", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"});
  return build.op(name.c_str(), {x}, param);
}

struct FusedGemmParam : GemmParam {
  std::string activation;
  ActivationParam of_activation;

  void fields(Fields& field) {
    GemmParam::fields(field);
    field("activation", activation);
    field("activation_alpha", of_activation.alpha);
    field("activation_beta", of_activation.beta);
    field("activation_gamma", of_activation.gamma);
  }
};

void infer_fused_gemm(ShapeContext& node, const FusedGemmParam& param) {
  node.set_output(0, common_type(node, TypeClass::kFloat), gemm_shape(node, param, 1));
}

void translate_fused_gemm(Node node, Builder& build) {
  const auto param = node.param<FusedGemmParam>();
  const Value y = build.op<GemmParam>("Gemm", {node.input(0), node.input(1), node.input(2)}, param);
  build.replace(node.output(), activate(build, y, param.activation, param.of_activation));
}

struct FusedConvParam : ConvParam {
  enum Input { kData, kWeights, kBias, kResidual };

  std::string activation;
  std::vector<float> numbers;

  void fields(Fields& field) {
    ConvParam::fields(field);
    field("activation", activation);
    field("activation_params", numbers);
  }
};

void infer_fused_conv(ShapeContext& node, const FusedConvParam& param) {
  node.set_output(0, common_type(node, TypeClass::kFloat), conv_output_shape(node, param));
}

Value activate_conv(Builder& build, Value x, const FusedConvParam& param) {
  const std::string& name = param.activation;
  const std::vector<float>& numbers = param.numbers;
  const size_t needed = name == "Clip" || name == "HardSigmoid" ? 2 : name == "LeakyRelu" ? 1 : 0;
  require(needed == 0 || numbers.size() == needed, "activation_params has ", numbers.size(),
          " entries, but ", name, " needs ", needed);

  if (name == "Clip") {
    return build.op("Clip", {x, build.like(x, numbers[0]), build.like(x, numbers[1])});
  }
  const auto number = [&](size_t index) {
    return index < needed ? std::optional(numbers[index]) : std::nullopt;
  };
  return activate(build, x, name, {.alpha = number(0), .beta = number(1)});
}

void translate_fused_conv(Node node, Builder& build) {
  using enum FusedConvParam::Input;
  const auto param = node.param<FusedConvParam>();
  const Value y = build.op<ConvParam>(
      "Conv", {node.input(kData), node.input(kWeights), node.input(kBias)}, param);
  build.replace(node.output(), activate_conv(build, build.add(y, node.input(kResidual)), param));
}

// The weights have their channels last too.
void infer_nhwc_conv(ShapeContext& node, const ConvParam& param) {
  const ChannelOrder order(node.input(0), true);
  require_rank(node, 1, node.input(0).rank());
  node.set_output(0, common_type(node, TypeClass::kFloat),
                  conv_shape(node, param, order, order.to_standard(node.input(1).shape())));
}

void translate_nhwc_conv(Node node, Builder& build) {
  const ChannelOrder order(node.input(0), true);
  const Value x = order.to_standard(build, node.input(0));
  const Value weights = order.to_standard(build, node.input(1));
  const Value y = build.op("Conv", {x, weights, node.input(2)}, node.param<ConvParam>());
  build.replace(node.output(), order.from_standard(build, y));
}

void infer_nhwc_max_pool(ShapeContext& node, const PoolParam& param) {
  node.set_output(0, node.input(0).dtype(), pool_shape(node, param, {node.input(0), true}));
}

void translate_nhwc_max_pool(Node node, Builder& build) {
  const ChannelOrder order(node.input(0), true);
  const Value x = order.to_standard(build, node.input(0));
  const Value y = build.op("MaxPool", {x}, node.param<PoolParam>());
  build.replace(node.output(), order.from_standard(build, y));
}

REGISTER_OPERATOR("FusedMatMul", infer_fused_matmul, translate_fused_matmul).inputs(2);
REGISTER_OPERATOR("TransposeMatMul", infer_fused_matmul, translate_fused_matmul).inputs(2);
REGISTER_OPERATOR("GemmFastGelu", infer_gemm_fast_gelu, translate_gemm_fast_gelu).inputs(2, 3);
REGISTER_OPERATOR("FusedGemm", infer_fused_gemm, translate_fused_gemm).inputs(2, 3);
REGISTER_OPERATOR("FusedConv", infer_fused_conv, translate_fused_conv).inputs(2, 4);
REGISTER_OPERATOR("NhwcConv", infer_nhwc_conv, translate_nhwc_conv).inputs(2, 3);
REGISTER_OPERATOR("NhwcMaxPool", infer_nhwc_max_pool, translate_nhwc_max_pool).carries_range();

}  // namespace
}  // namespace mini_infer::microsoft_ops
