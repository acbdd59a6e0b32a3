// The integer layers, and at precision bf16 the float layers, which take the same inputs and
// fields.

#include "kernels/cpu/narrow/layer.h"
#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/cpu/window.h"
#include "plugin_packs/common/fusion/conv.h"
#include "plugin_packs/common/fusion/integer_layer.h"
#include "plugin_packs/common/fusion/linear.h"
#include "plugin_packs/common/stock_pack.h"

STOCK_PACK("cpu", "onnx_ops,cpu_basic");

namespace mini_infer::cpu {
namespace {

using namespace onnx_ops;
using fusion::kBias;
using fusion::kInput;
using fusion::kResidual;
using fusion::kWeights;
using enum fusion::ScaleInput;
using fusion::is_byte;
using fusion::is_convolution;
using fusion::LayerParam;

constexpr const char* kDomain = fusion::kCpu.domain;
constexpr const char* kBFloat16Conv = "BFloat16Conv";
constexpr const char* kBFloat16Linear = "BFloat16Linear";

// A scalar that is read on every run, so without the allocation of Tensor::scalar.
int32_t zero_point_of(const sdk::Tensor& tensor) {
  return tensor.dtype() == DataType::kInt8 ? int32_t{*tensor.data<int8_t>()}
                                           : int32_t{*tensor.data<uint8_t>()};
}

class Layer : public sdk::CPUPlugin<Layer, LayerParam> {
 public:
  using Types = sdk::AnyType;

  bool accept(sdk::Node node) {
    const DataType input = node.input(kInput).dtype();
    const DataType weights = node.input(kWeights).dtype();
    convolves_ = is_convolution(node);
    activation_ = param().activation.get().as<Activation>();
    quantized_ = node.input(kInputScale) && node.input(kWeightScale);
    weight_dims_ = *numbers(node.input(kWeights).shape());
    weight_count_ = *product(node.input(kWeights).shape()).number();

    const auto storage_of_residual = static_cast<DataType>(param().residual.dtype);
    if (std::ssize(weight_dims_) > kMaxWindowedRank || weight_count_ == 0 ||
        (node.input(kResidual) && node.input(kResidual).dtype() != storage_of_residual)) {
      return false;
    }
    if (quantized_) {
      return is_byte(input) && is_byte(weights) && weight_count_ / filters() <= kMaxIntegerDepth;
    }
    return input == DataType::kFloat32 && weights == DataType::kFloat32 &&
           is_native(Encoding::kBFloat16Pairs) && suits_bfloat16(filter_shape());
  }

  void formats(sdk::Formats& formats) const {
    if (formats.dtype() != formats.node().input(kInput).dtype()) {
      return;
    }
    sdk::Format& format = formats.add();
    if (convolves_) {
      format.input(kInput, kChannelsLast).input(kResidual, kChannelsLast).output(0, kChannelsLast);
    }
    format.packed(kWeights);
  }

  void initialize(const sdk::Setup& setup) {
    const std::string instruction_set(name_of(active_instruction_set()));
    if (quantized_) {
      // The choice reads every weight, so it is kept as they are.
      const std::string name =
          sdk::concat("encoding.", instruction_set, is_native(Encoding::kByteQuads) ? ".vnni" : "");
      encoding_ = *setup.pack<Encoding>(MI_WHOLE_NODE, name, 1, [&](Encoding* chosen) {
        *chosen = integer_encoding_for(shape_of(setup), weights_of(setup), parallel_of(setup));
      });
    }

    const auto layer = make_layer(setup);
    const std::string name =
        sdk::concat("words", static_cast<int>(encoding_), ".", instruction_set);
    packed_weights_ = setup.pack<std::byte>(
        MI_WHOLE_NODE, name, layer->packed_bytes(),
        [&](std::byte* packed) { layer->pack(weights_of(setup), packed, parallel_of(setup)); });
  }

  std::unique_ptr<NarrowLayer> configure(const sdk::Setup& setup) const {
    auto layer = make_layer(setup);
    setup.reserve_workspace(layer->workspace_bytes());
    return layer;
  }

  void enqueue(const sdk::Call& call, const std::unique_ptr<NarrowLayer>& layer) const {
    NarrowOperands operands{
        .input = {call.input(kInput).raw()},
        .packed_weights = packed_weights_,
        .epilogue = {.bias = optional_floats(call, kBias),
                     .rounding = param().rounding.as<Quantization>(),
                     .activation = activation_,
                     .output = {call.output().raw(), param().output.as<Quantization>()}},
        .workspace = call.workspace<std::byte>()};
    if (quantized_) {
      operands.input.quantization = {
          *call.input(kInputScale).data<float>(),
          call.has_input(kInputZeroPoint) ? zero_point_of(call.input(kInputZeroPoint)) : 0,
          call.input(kInput).dtype() == DataType::kInt8};
    }
    if (call.has_input(kResidual)) {
      operands.epilogue.residual = {call.input(kResidual).raw(),
                                    param().residual.as<Quantization>()};
    }
    layer->run(operands, parallel_of(call));
  }

 private:
  int64_t filters() const { return weight_dims_[convolves_ || param().transposed ? 0 : 1]; }

  // The layer's shape for an image of one window.
  ConvShape filter_shape() const {
    if (!convolves_) {
      return {.input_channels = weight_count_ / filters(), .output_channels = filters()};
    }
    const int64_t dilation = param().dilations.empty() ? 1 : param().dilations.back();
    return {.input_channels = weight_dims_[1] * param().group,
            .output_channels = filters(),
            .groups = param().group,
            .window = {.width = {.kernel = weight_dims_.back(), .dilation = dilation}}};
  }

  NarrowWeights weights_of(const sdk::Setup& setup) const {
    const sdk::Tensor stored = setup.original(kWeights);
    NarrowWeights weights{stored.raw(), !convolves_ && !param().transposed};
    if (quantized_) {
      const auto scales = setup.original(kWeightScale).to_vector<float>();
      const auto zero_points = setup.has_input(kWeightZeroPoint)
                                   ? setup.original(kWeightZeroPoint).to_vector<int32_t>()
                                   : std::vector<int32_t>{0};
      for (int64_t i = 0; i < filters(); ++i) {
        weights.quantizations.push_back({scales[i % scales.size()],
                                         zero_points[i % zero_points.size()],
                                         stored.dtype() == DataType::kInt8});
      }
    }
    return weights;
  }

  ConvShape shape_of(const sdk::Call& call) const {
    const sdk::Tensor input = call.input(kInput);
    if (convolves_) {
      return conv_shape(param(), input, call.input(kWeights));
    }
    ConvShape shape = filter_shape();
    const int64_t rows = std::max<int64_t>(input.size(0, input.rank() - 1), 1);
    shape.window.width = {.input = rows, .output = rows};
    return shape;
  }

  std::unique_ptr<NarrowLayer> make_layer(const sdk::Call& call) const {
    const sdk::Tensor input = call.input(kInput);
    const ConvShape shape = shape_of(call);
    if (!quantized_) {
      return make_bfloat16_product(shape);
    }
    if (convolves_ && input.rank() < kMaxWindowedRank &&
        supports(ConvAlgorithm::kDepthwise, shape)) {
      return make_quantized_depthwise(shape, call.thread_count());
    }
    return make_integer_product(shape, encoding_, input.dtype() == DataType::kInt8,
                                call.thread_count());
  }

  bool convolves_ = false;
  bool quantized_ = false;
  Integers weight_dims_;
  int64_t weight_count_ = 0;
  Activation activation_;
  Encoding encoding_ = Encoding::kBFloat16Pairs;
  const std::byte* packed_weights_ = nullptr;
};

// Its large tiles save three quarters of the products, and bfloat16 only half.
bool suits_winograd(Node conv) {
  Shape image = conv.input(kInput).shape();
  image[0] = 1;
  const auto input = numbers(image);
  const auto weights = numbers(conv.input(kWeights).shape());
  return input && weights && std::ssize(image) <= kMaxWindowedRank &&
         promising_algorithms(conv_shape(conv.param<ConvParam>(), *input, *weights)).front() ==
             ConvAlgorithm::kWinograd4;
}

void narrow_to_bfloat16(Node node, Patch& patch) {
  if (node.precision() != Precision::kBf16 || (is_convolution(node) && suits_winograd(node))) {
    return;
  }
  LayerParam param;
  if (is_convolution(node)) {
    const auto conv = node.param<fusion::FusedConvParam>();
    static_cast<ConvParam&>(param) = conv;
    param.activation = conv.activation;
  } else {
    const auto linear = node.param<fusion::FusedLinearParam>();
    param.transposed = linear.transposed;
    param.activation = linear.activation;
  }
  const Node layer = patch.add_node(
      fusion::kCpu.op(is_convolution(node) ? kBFloat16Conv : kBFloat16Linear),
      {node.input(kInput), node.input(kWeights), node.input(kBias), node.input(kResidual)}, param);
  patch.replace(node.output(), layer.output());
}

MINI_INFER_ON_LOAD fusion::register_integer_layers(fusion::kCpu);
REGISTER_PLUGIN(Layer, kDomain, fusion::kQuantizedConv);
REGISTER_PLUGIN(Layer, kDomain, fusion::kQuantizedLinear);

REGISTER_SCHEMA(kDomain, kBFloat16Conv, fusion::infer_layer).inputs(2, 4);
REGISTER_SCHEMA(kDomain, kBFloat16Linear, fusion::infer_layer).inputs(2, 4);
REGISTER_PLUGIN(Layer, kDomain, kBFloat16Conv);
REGISTER_PLUGIN(Layer, kDomain, kBFloat16Linear);
REGISTER_REWRITE(narrow_to_bfloat16, kDomain, fusion::kFusedConv)
    .phase(fusion::kPhaseRemainder)
    .device("cpu");
REGISTER_REWRITE(narrow_to_bfloat16, kDomain, fusion::kFusedLinear)
    .phase(fusion::kPhaseRemainder)
    .device("cpu");

}  // namespace
}  // namespace mini_infer::cpu
