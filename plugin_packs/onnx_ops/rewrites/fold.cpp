// Folds a layer's neighbours into its weights and fields.
#include "plugin_packs/common/onnx/matmul.h"
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/patterns.h"
#include "plugin_packs/common/onnx/window.h"

namespace mini_infer::onnx_ops {
namespace {

constexpr Operator kConv{"", "Conv", 11};
constexpr Operator kGemm{"", "Gemm", 13};

using Channels = std::vector<double>;

// y = x * scale + shift, along axis 1.
struct ChannelAffine {
  Channels scale;
  Channels shift;
};

bool all_finite(const Channels& numbers) {
  return std::all_of(numbers.begin(), numbers.end(),
                     [](double number) { return std::isfinite(static_cast<float>(number)); });
}

// A constant's number for each channel of `result`, if it varies along no other axis.
std::optional<Channels> per_channel(Value constant, Value result) {
  if (!constant.is_constant() || constant.rank() > result.rank()) {
    return std::nullopt;
  }
  const int64_t channels = *result.dim(1).number();
  const int channel_axis = 1 - (result.rank() - constant.rank());
  const Dim count = product(constant.shape());

  if (count.is(1)) {
    return Channels(channels, constant.constant().scalar<double>());
  }
  if (count.is(channels) && channel_axis >= 0 && constant.dim(channel_axis).is(channels)) {
    return constant.constant().to_vector<double>();
  }
  return std::nullopt;
}

// The Conv or Gemm that makes the value for one reader alone. Its weights must be float32, since
// a 16-bit product would round a second time, or overflow.
Node foldable_layer(Value value) {
  const Node layer = value.producer();
  if (!layer.is("Conv") && !layer.is("Gemm")) {
    return {};
  }
  const bool foldable = value.sole_consumer() && value.dtype() == DataType::kFloat32 &&
                        layer.input(1).is_constant() &&
                        (!layer.input(2) || layer.input(2).is_constant());
  return foldable ? layer : Node();
}

std::optional<Channels> bias_of(Node layer) {
  const Value bias = layer.input(2);
  if (!bias) {
    return Channels(*layer.output().dim(1).number(), 0);
  }
  if (layer.is("Conv")) {
    return bias.constant().to_vector<double>();
  }

  std::optional<Channels> row = per_channel(bias, layer.output());
  if (row) {
    const float beta = layer.param<GemmParam>().beta;
    std::for_each(row->begin(), row->end(), [&](double& number) { number *= beta; });
  }
  return row;
}

Value scale_weights(Patch& patch, Value weights, int channel_axis, const Channels& scale) {
  if (std::all_of(scale.begin(), scale.end(), [](double factor) { return factor == 1; })) {
    return weights;
  }
  const Tensor original = weights.constant();
  const AxisSplit split = split_at(original, channel_axis);

  return patch.add_constant<float>(original.dims().to_vector(), [&](float* scaled) {
    const float* source = original.data<float>();
    for (int64_t run = 0; run < split.outer * split.length; ++run) {
      const double factor = scale[run % split.length];
      for (int64_t i = 0; i < split.inner; ++i) {
        *scaled++ = static_cast<float>(*source++ * factor);
      }
    }
  });
}

// Replaces `result`, which is the layer's output after the affine function.
void fold_affine(Patch& patch, Node layer, const ChannelAffine& affine, Value result) {
  const std::optional<Channels> old_bias = bias_of(layer);
  if (!old_bias || !all_finite(affine.scale)) {
    return;
  }
  const auto channels = static_cast<int64_t>(old_bias->size());
  const Value bias = patch.add_constant<float>({channels}, [&](float* data) {
    for (int64_t c = 0; c < channels; ++c) {
      data[c] = static_cast<float>((*old_bias)[c] * affine.scale[c] + affine.shift[c]);
    }
  });

  const auto inputs = [&](int channel_axis) -> std::vector<Value> {
    return {layer.input(0), scale_weights(patch, layer.input(1), channel_axis, affine.scale), bias};
  };
  if (layer.is("Conv")) {
    patch.replace(result, patch.add_node(kConv, inputs(0), layer.param<ConvParam>()).output());
  } else {
    auto param = layer.param<GemmParam>();
    param.beta = 1;
    patch.replace(result, patch.add_node(kGemm, inputs(param.transpose_b ? 0 : 1), param).output());
  }
}

void fold_batch_norm(Node node, Patch& patch) {
  const Node layer = foldable_layer(node.input(0));
  if (!layer || !is_channel_affine(node)) {
    return;
  }

  std::array<Channels, 5> inputs;
  for (int index = BatchNormParam::kScale; index <= BatchNormParam::kVariance; ++index) {
    if (!node.input(index).is_constant()) {
      return;
    }
    inputs[index] = node.input(index).constant().to_vector<double>();
  }

  const double epsilon = node.param<BatchNormParam>().epsilon;
  ChannelAffine affine{inputs[BatchNormParam::kScale], inputs[BatchNormParam::kBias]};
  for (size_t c = 0; c < affine.scale.size(); ++c) {
    affine.scale[c] /= std::sqrt(inputs[BatchNormParam::kVariance][c] + epsilon);
    affine.shift[c] -= inputs[BatchNormParam::kMean][c] * affine.scale[c];
  }
  fold_affine(patch, layer, affine, node.output());
}

// What an Add, Sub, Mul or Div does to its other operand, given the constant one.
std::optional<ChannelAffine> arithmetic_as_affine(Node node, const Channels& constant,
                                                  bool constant_first) {
  if (node.is("Div") && constant_first) {
    return std::nullopt;
  }
  ChannelAffine affine{Channels(constant.size(), 1), Channels(constant.size(), 0)};
  for (size_t c = 0; c < constant.size(); ++c) {
    if (node.is("Mul")) {
      affine.scale[c] = constant[c];
    } else if (node.is("Div")) {
      affine.scale[c] = 1 / constant[c];
    } else if (node.is("Add")) {
      affine.shift[c] = constant[c];
    } else {
      affine.scale[c] = constant_first ? -1 : 1;
      affine.shift[c] = constant_first ? constant[c] : -constant[c];
    }
  }
  return affine;
}

void fold_scale_or_shift(Node node, Patch& patch) {
  const bool constant_first = node.input(0).is_constant();
  const Value operand = node.input(constant_first ? 1 : 0);
  const Node layer = foldable_layer(operand);
  const auto constant = layer ? per_channel(other_operand(node, operand), operand) : std::nullopt;
  if (!constant) {
    return;
  }
  if (const auto affine = arithmetic_as_affine(node, *constant, constant_first)) {
    fold_affine(patch, layer, *affine, node.output());
  }
}

// What a Pad node adds to each axis, if it only adds zeros.
std::optional<std::vector<PadAxis<int64_t>>> zero_padding(Node pad) {
  const auto param = pad.param<PadParam>();
  const Value fill = pad.input(PadParam::kValue);
  const auto pads = constant_list(pad, PadParam::kPads, param.pads);
  const auto axes = constant_list(pad, PadParam::kAxes);

  if (param.pad_mode() != PadMode::kConstant || !(fill ? is_scalar(fill, 0) : param.value == 0) ||
      !pads || !axes || std::any_of(pads->begin(), pads->end(), [](int64_t n) { return n < 0; })) {
    return std::nullopt;
  }
  return resolve_pads(*pads, *axes, pad.input(0).rank());
}

void fold_pad(Node conv, Patch& patch) {
  const Node pad = made_by(conv.input(0), "Pad");
  const auto padding = pad ? zero_padding(pad) : std::nullopt;
  auto param = conv.param<ConvParam>();
  if (!padding || (param.padding() != AutoPad::kNotSet && param.padding() != AutoPad::kValid)) {
    return;
  }
  const auto pads_axis = [](const PadAxis<int64_t>& axis) { return axis.begin + axis.end > 0; };
  if (pads_axis((*padding)[0]) || pads_axis((*padding)[1])) {
    return;
  }

  const size_t spatial = padding->size() - 2;
  if (param.padding() == AutoPad::kValid || param.pads.empty()) {
    param.pads.assign(2 * spatial, 0);
  }
  param.auto_pad = "NOTSET";
  for (size_t axis = 0; axis < spatial; ++axis) {
    param.pads[axis] += (*padding)[axis + 2].begin;
    param.pads[spatial + axis] += (*padding)[axis + 2].end;
  }
  const Node padded = patch.add_node(kConv, {pad.input(0), conv.input(1), conv.input(2)}, param);
  patch.replace(conv.output(), padded.output());
}

REGISTER_REWRITE(fold_batch_norm, "", "BatchNormalization").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(fold_scale_or_shift, "", "Add").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(fold_scale_or_shift, "", "Sub").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(fold_scale_or_shift, "", "Mul").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(fold_scale_or_shift, "", "Div").phase(MI_PHASE_SIMPLIFY);
REGISTER_REWRITE(fold_pad, "", "Conv").phase(MI_PHASE_SIMPLIFY);

}  // namespace
}  // namespace mini_infer::onnx_ops
