// Small layers that have an operator of their own: gated units, and the causal convolution.
#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/onnx/elementwise.h"
#include "plugin_packs/common/onnx/window.h"

namespace mini_infer::onnx_ops {
namespace {

void infer_gated_unit(ShapeContext& node) {
  common_type(node, TypeClass::kFloat);
  node.require_same_shape(node.input(0).shape(), node.input(1).shape(),
                          "the gate and the values must have one shape");
  node.set_output(0, node.input(0));
}

void decompose_swiglu(Node node, Builder& build) {
  const Value gate = build.op("Swish", {node.input(0)}, node.param<AlphaParam>());
  build.replace(node.output(), build.op("Mul", {gate, node.input(1)}));
}

// ONNX asks for float32 here, since a gate far below zero leaves few digits in 16 bits.
void decompose_geglu(Node node, Builder& build) {
  const Value gate = build.op("Gelu", {build.widen(node.input(0))}, node.param<GeluParam>());
  build.replace(node.output(), build.op("Mul", {gate, build.widen(node.input(1))}));
}

void infer_geglu(ShapeContext& node, const GeluParam& param) {
  param.uses_tanh();
  infer_gated_unit(node);
}

struct CausalConvParam {
  enum Input { kData, kWeights, kBias, kPastState };

  int64_t dilation = 1;
  std::string activation = "none";

  void fields(Fields& field) {
    field("dilation", dilation);
    field("activation", activation);
  }

  bool activates() const {
    return choice("activation", activation, {"none", "silu", "swish"}) != 0;
  }
  Dim history(Node node) const { return (node.input(kWeights).dim(2) - 1) * dilation; }
};

void infer_causal_conv(ShapeContext& node, const CausalConvParam& param) {
  const DataType dtype = common_type(node, TypeClass::kFloat);
  require_rank(node, CausalConvParam::kData, 3);
  require_rank(node, CausalConvParam::kWeights, 3);
  require(param.dilation >= 1, "dilation is ", param.dilation, ", but must be positive");
  param.activates();

  const Value x = node.input(CausalConvParam::kData);
  const Value weights = node.input(CausalConvParam::kWeights);
  node.require_same_shape(weights.shape(), {x.dim(1), 1, max(weights.dim(2), 1)},
                          "the weights must be [channels, 1, taps]");
  require_vector(node, CausalConvParam::kBias, x.dim(1), "channel");

  const Shape state = {x.dim(0), x.dim(1), param.history(node)};
  if (const Value past = node.input(CausalConvParam::kPastState)) {
    node.require_same_shape(past.shape(), state, "past_state does not fit the input and weights");
  }
  node.set_output(0, x);
  node.set_output(1, dtype, state);
}

void decompose_causal_conv(Node node, Builder& build) {
  const auto param = node.param<CausalConvParam>();
  const Value x = node.input(CausalConvParam::kData);
  const Value past = node.input(CausalConvParam::kPastState);
  const Value all = past ? build.concat({past, x}, 2) : build.pad(x, 2, param.history(node), 0);
  build.replace(node.output(1), build.slice(all, 2, x.dim(2), param.history(node)));
  if (x.dim(2).is(0)) {
    return build.replace(node.output(0), x);
  }

  const Value weights = node.input(CausalConvParam::kWeights);
  const std::optional<int64_t> channels =
      x.dim(1).number() ? x.dim(1).number() : weights.dim(0).number();
  require(channels.has_value(), "the number of channels cannot be dynamic");

  ConvParam depthwise;
  depthwise.dilations = {weights.dim(2).is(1) ? 1 : param.dilation};
  depthwise.group = *channels;
  const Value y = build.op("Conv", {all, weights, node.input(CausalConvParam::kBias)}, depthwise);
  build.replace(node.output(0), param.activates() ? build.op("Swish", {y}) : y);
}

REGISTER_SCHEMA("", "SwiGLU", infer_gated_unit).versions(28).inputs(2).fields<AlphaParam>();
REGISTER_SCHEMA("", "GeGLU", infer_geglu).versions(29).inputs(2);
REGISTER_SCHEMA("", "CausalConvWithState", infer_causal_conv)
    .versions(27)
    .inputs(2, 4)
    .outputs(1, 2);

REGISTER_DECOMPOSITION(decompose_swiglu, "", "SwiGLU");
REGISTER_DECOMPOSITION(decompose_geglu, "", "GeGLU");
REGISTER_DECOMPOSITION(decompose_causal_conv, "", "CausalConvWithState");

}  // namespace
}  // namespace mini_infer::onnx_ops
