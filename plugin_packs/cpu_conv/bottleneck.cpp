// Bottleneck(X, depthwise W, bias?, residual?, expansion's W?, bias?, projection's W?, bias?) -> Y
//
// A depthwise FusedConv with the pointwise ones before and after it, as in MobileNet. The fields
// are the depthwise layer's, and the others' activations. The residual is the projection's.
#include "kernels/cpu/conv/bottleneck.h"

#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/cpu/window.h"
#include "plugin_packs/common/fusion/conv.h"
#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::cpu {
namespace {

using namespace onnx_ops;
using enum fusion::EpilogueInput;
using fusion::FusedConvParam;

constexpr const char* kBottleneck = "Bottleneck";

// Each is followed by its bias.
enum PointwiseWeights : int { kExpansion = 4, kProjection = 6 };

struct BottleneckParam : FusedConvParam {
  fusion::ActivationParam expansion;
  fusion::ActivationParam projection;

  void fields(Fields& field) {
    FusedConvParam::fields(field);
    expansion.fields(field, "expansion", "expansion_alpha", "expansion_beta");
    projection.fields(field, "projection", "projection_alpha", "projection_beta");
  }
};

// The channels after the pointwise layer, if there is one.
Dim check_pointwise(const ShapeContext& node, int weights, Dim channels) {
  if (!node.input(weights)) {
    return channels;
  }
  require_rank(node, weights, 4);
  const Dim filters = node.input(weights).dim(0);
  node.require_same_shape(node.input(weights).shape(), {filters, channels, 1, 1},
                          "a pointwise layer's weights do not fit its input");
  require_vector(node, weights + 1, filters, "filter");
  return filters;
}

void infer_bottleneck(ShapeContext& node, const BottleneckParam& param) {
  require_rank(node, kInput, 4);
  require_rank(node, kWeights, 4);
  Shape image = node.input(kInput).shape();
  image[1] = check_pointwise(node, kExpansion, image[1]);

  const Shape weights = node.input(kWeights).shape();
  node.require_same_shape({weights[0], weights[1], param.group}, {image[1], 1, image[1]},
                          "the middle layer must be depthwise");
  require_vector(node, kBias, image[1], "filter");
  require(!node.input(kResidual) || node.input(kProjection), "a residual needs a projection");

  const Shape shape = window_output_shape(node, check_pointwise(node, kProjection, image[1]),
                                          conv_window(param, image, weights));
  const Dim expanding = node.input(kExpansion) ? product(node.input(kInput).shape()) : 0;
  const Dim projecting = node.input(kProjection) ? product(shape) : 0;
  const Dim filtering = shape[0] * product(shape, 2, 4) * product(weights, 2, 4);
  node.set_multiply_adds({expanding + filtering + projecting}, image[1]);
  fusion::check_epilogue(node, shape, param.activation);
  node.set_output(0, common_type(node, TypeClass::kFloat), shape);
}

class BottleneckPlugin : public CPUPlugin<BottleneckPlugin, BottleneckParam> {
 public:
  static bool accept(Node node) {
    return std::ranges::all_of(kAllWeights, [&](int index) {
      return !node.input(index) || node.input(index).is_constant();
    });
  }

  static void formats(Formats& formats) {
    formats.add(kChannelsLast).packed(kWeights).packed(kExpansion).packed(kProjection);
  }

  void initialize(const Setup& setup) {
    layers_.expansion = pack(setup, kExpansion, param().expansion);
    layers_.depthwise = pack(setup, kWeights, param().activation);
    layers_.projection = pack(setup, kProjection, param().projection);
  }

  Bottleneck configure(const Setup& setup) const {
    const Tensor x = setup.input(kInput);
    const Bottleneck block(
        {.depthwise = conv_shape(param(), x, setup.input(kWeights)),
         .input_channels = setup.has_input(kExpansion) ? x.dim(1) : 0,
         .output_channels = setup.has_input(kProjection) ? setup.output().dim(1) : 0},
        setup.thread_count());
    setup.reserve_workspace(block.workspace_size() * sizeof(float));
    return block;
  }

  void enqueue(const Call& call, const Bottleneck& block) const {
    BottleneckOperands operands = layers_;
    operands.input = call.input(kInput).data<float>();
    operands.expansion.epilogue.bias = optional_floats(call, kExpansion + 1);
    operands.depthwise.epilogue.bias = optional_floats(call, kBias);
    operands.projection.epilogue.bias = optional_floats(call, kProjection + 1);
    operands.projection.epilogue.residual = optional_floats(call, kResidual);
    operands.output = call.output().data<float>();
    operands.workspace = call.workspace<float>();
    block.run(operands, parallel_of(call));
  }

 private:
  static constexpr int kAllWeights[] = {kWeights, kExpansion, kProjection};

  static BottleneckLayer pack(const Setup& setup, int input,
                              const fusion::ActivationParam& activation) {
    if (!setup.has_input(input)) {
      return {};
    }
    const Tensor weights = setup.input(input);
    const bool is_depthwise = input == kWeights;
    const int64_t groups = is_depthwise ? weights.dim(0) : 1;
    const auto layer = make_convolution(
        is_depthwise ? ConvAlgorithm::kDepthwise : ConvAlgorithm::kDirect,
        {.input_channels = weights.dim(1) * groups,
         .output_channels = weights.dim(0),
         .groups = groups,
         .window = {.height = {.kernel = weights.dim(2)}, .width = {.kernel = weights.dim(3)}}},
        1);
    const float* packed = pack_floats(
        setup, input, is_depthwise ? "bottleneck.depthwise" : "bottleneck.pointwise",
        layer->packed_size(),
        [&](const float* from, float* to) { layer->pack(from, to, parallel_of(setup)); });
    return {packed, {.activation = activation.get().as<Activation>()}};
  }

  BottleneckOperands layers_;
};

bool is_image_layer(Node node) {
  return node.is(fusion::kFusedConv, fusion::kCpu.domain) && node.output().rank() == 4 &&
         node.input(kWeights).is_constant() && !product(node.input(kWeights).shape()).is(0);
}

bool is_pointwise(Node node) {
  if (!is_image_layer(node)) {
    return false;
  }
  const auto param = node.param<ConvParam>();
  return param.group == 1 && product(node.input(kWeights).shape(), 2, 4).is(1) &&
         std::ranges::count(param.strides, 1) == std::ssize(param.strides) &&
         std::ranges::count(param.pads, 0) == std::ssize(param.pads);
}

void fuse_bottleneck(Node node, Patch& patch) {
  BottleneckParam param{node.param<FusedConvParam>()};
  if (!is_image_layer(node) || node.input(kResidual) || !node.input(kWeights).dim(1).is(1) ||
      !node.output().dim(1).is(param.group)) {
    return;
  }

  std::vector<Value> inputs = {node.input(kInput), node.input(kWeights), node.input(kBias)};
  inputs.resize(kProjection + 2);
  Value result = node.output();

  const Node before = node.input(kInput).producer();
  if (is_pointwise(before) && before.output().sole_consumer() && !before.input(kResidual)) {
    inputs[kInput] = before.input(kInput);
    inputs[kExpansion] = before.input(kWeights);
    inputs[kExpansion + 1] = before.input(kBias);
    param.expansion = before.param<FusedConvParam>().activation;
  }
  const Node after = result.sole_consumer();
  if (is_pointwise(after) && after.input(kInput) == result) {
    inputs[kProjection] = after.input(kWeights);
    inputs[kProjection + 1] = after.input(kBias);
    inputs[kResidual] = after.input(kResidual);
    param.projection = after.param<FusedConvParam>().activation;
    result = after.output();
  }

  if (inputs[kExpansion] || inputs[kProjection]) {
    patch.replace(result, patch.add_node(fusion::kCpu.op(kBottleneck), inputs, param).output());
  }
}

REGISTER_SCHEMA(fusion::kCpu.domain, kBottleneck, infer_bottleneck).inputs(2, kProjection + 2);
REGISTER_PLUGIN(BottleneckPlugin, fusion::kCpu.domain, kBottleneck);

// Last, so that a layer which is to run in bfloat16 has gone already.
REGISTER_REWRITE(fuse_bottleneck, fusion::kCpu.domain, fusion::kFusedConv)
    .phase(fusion::kPhaseRemainder + 10)
    .device("cpu");

}  // namespace
}  // namespace mini_infer::cpu
