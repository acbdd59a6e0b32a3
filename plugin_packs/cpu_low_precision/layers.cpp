// The integer layers, and at precision bf16 the float layers, which take the same inputs and
// fields.

#include "kernels/cpu/narrow/layer.h"
#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/cpu/window.h"
#include "plugin_packs/common/fusion/integer_layer.h"
#include "plugin_packs/common/stock_pack.h"
#include "plugin_packs/cpu_low_precision/bfloat16.h"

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

// A scalar that is read on every run, so without the allocation of Tensor::scalar.
int32_t zero_point_of(const sdk::Tensor& tensor) {
  return tensor.dtype() == DataType::kInt8 ? int32_t{*tensor.data<int8_t>()}
                                           : int32_t{*tensor.data<uint8_t>()};
}

class Layer : public sdk::CPUPlugin<Layer, LayerParam> {
 public:
  using Types = sdk::AnyType;

  bool accept(sdk::Node node) {
    convolves_ = is_convolution(node);
    activation_ = param().activation.get().as<Activation>();
    quantized_ = node.input(kInputScale) && node.input(kWeightScale);
    const sdk::Value residual = node.input(kResidual);
    may_overwrite_residual_ =
        residual && residual != node.input(kInput) && residual.dtype() == node.output().dtype();
    weight_dims_ = *numbers(node.input(kWeights).shape());
    weight_count_ = *product(node.input(kWeights).shape()).number();

    return std::ssize(weight_dims_) <= kMaxWindowedRank && weight_count_ > 0 &&
           (quantized_ ? accepts_integers(node) : accepts_floats(node));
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
          sdk::concat("encoding.", instruction_set, is_native(Encoding::kByteQuads) ? ".quads" : "",
                      is_native(Encoding::kByteTiles) ? ".amx" : "");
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
    if (may_overwrite_residual_) {
      setup.offer_in_place(kResidual);
    }
    return layer;
  }

  void enqueue(const sdk::Call& call, const std::unique_ptr<NarrowLayer>& layer) const {
    NarrowOperands operands{.input = floats_of(call.input(kInput)),
                            .packed_weights = packed_weights_,
                            .epilogue = {.bias = optional_floats(call, kBias),
                                         .activation = activation_,
                                         .output = floats_of(call.output())},
                            .workspace = call.workspace<std::byte>()};
    if (call.has_input(kResidual)) {
      operands.epilogue.residual = floats_of(call.input(kResidual));
    }
    if (quantized_) {
      operands.input.quantization = {
          *call.input(kInputScale).data<float>(),
          call.has_input(kInputZeroPoint) ? zero_point_of(call.input(kInputZeroPoint)) : 0,
          call.input(kInput).dtype() == DataType::kInt8};
      operands.epilogue.rounding = param().rounding.as<Quantization>();
      operands.epilogue.residual.quantization = param().residual.as<Quantization>();
      operands.epilogue.output.quantization = param().output.as<Quantization>();
    }
    layer->run(operands, parallel_of(call));
  }

 private:
  bool accepts_integers(sdk::Node node) const {
    const sdk::Value residual = node.input(kResidual);
    return is_byte(node.input(kInput).dtype()) && is_byte(node.input(kWeights).dtype()) &&
           (!residual || residual.dtype() == static_cast<DataType>(param().residual.dtype)) &&
           weight_count_ / filters() <= kMaxIntegerDepth;
  }

  // Only the matrix unit's kernels take tensors of 16 bits.
  bool accepts_floats(sdk::Node node) {
    const bool has_tiles = is_native(Encoding::kBFloat16Tiles);
    encoding_ = has_tiles ? Encoding::kBFloat16Tiles : Encoding::kBFloat16Pairs;
    const auto is_usable = [&](sdk::Value value) {
      return !value ||
             (has_tiles ? is_float_of_either_size(value) : value.dtype() == DataType::kFloat32);
    };
    return node.input(kWeights).dtype() == DataType::kFloat32 && is_native(encoding_) &&
           is_usable(node.input(kInput)) && is_usable(node.input(kResidual)) &&
           is_usable(node.output()) &&
           (has_tiles ? suits_tiles(filter_shape()) : suits_bfloat16(filter_shape()));
  }

  int64_t filters() const { return weight_dims_[convolves_ || param().transposed ? 0 : 1]; }

  // The layer's shape for an image of one window.
  ConvShape filter_shape() const {
    if (!convolves_) {
      return {.input_channels = weight_count_ / filters(), .output_channels = filters()};
    }
    const int64_t taps = weight_count_ / (filters() * weight_dims_[1]);
    const int64_t dilation = param().dilations.empty() ? 1 : param().dilations.back();
    return {.input_channels = weight_dims_[1] * param().group,
            .output_channels = filters(),
            .groups = param().group,
            .window = {.height = {.kernel = taps / weight_dims_.back()},
                       .width = {.kernel = weight_dims_.back(), .dilation = dilation}}};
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
      return is_tiled(encoding_) ? make_tiled_product(shape, encoding_, call.thread_count())
                                 : make_bfloat16_product(shape);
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
  bool may_overwrite_residual_ = false;
  Integers weight_dims_;
  int64_t weight_count_ = 0;
  Activation activation_;
  Encoding encoding_ = Encoding::kBFloat16Pairs;
  const std::byte* packed_weights_ = nullptr;
};

MINI_INFER_ON_LOAD fusion::register_integer_layers(fusion::kCpu);
REGISTER_PLUGIN(Layer, kDomain, fusion::kQuantizedConv);
REGISTER_PLUGIN(Layer, kDomain, fusion::kQuantizedLinear);

REGISTER_SCHEMA(kDomain, kBFloat16Conv, fusion::infer_layer).inputs(2, 4);
REGISTER_SCHEMA(kDomain, kBFloat16Linear, fusion::infer_layer).inputs(2, 4);
REGISTER_PLUGIN(Layer, kDomain, kBFloat16Conv);
REGISTER_PLUGIN(Layer, kDomain, kBFloat16Linear);

}  // namespace
}  // namespace mini_infer::cpu
