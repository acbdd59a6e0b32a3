// ChannelNorm(X, scale, bias) -> Y
//
// A batch, instance or group normalisation, with the constants and the activation that follow it.
// It takes either layout, so an image stays channels-last between its convolutions.
#include "kernels/cpu/channel_norm.h"

#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/fusion/activation.h"
#include "plugin_packs/common/fusion/target.h"
#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::cpu {
namespace {

using namespace onnx_ops;
using Norm = BatchNormParam::Input;  // The others start with the same three.
using fusion::kCpu;

constexpr const char* kChannelNorm = "ChannelNorm";

struct ChannelNormParam {
  int64_t groups = 0;  // With none, X is only scaled and shifted.
  float epsilon = 0;
  fusion::ActivationParam activation;

  void fields(Fields& field) {
    field("groups", groups);
    field("epsilon", epsilon);
    activation.fields(field);
  }
};

struct ChannelNorm : CPUPlugin<ChannelNorm, ChannelNormParam> {
  static void infer_output_shapes(ShapeContext& node, const ChannelNormParam& param) {
    common_type(node, TypeClass::kFloat);
    require_rank(node, Norm::kData, 3, kUnbounded);
    const std::optional<int64_t> channels = node.input(Norm::kData).dim(1).number();
    require(channels && param.groups >= 0 && *channels % std::max<int64_t>(param.groups, 1) == 0,
            "the groups must divide a fixed number of channels");
    require_vector(node, Norm::kScale, *channels, "channel");
    require_vector(node, Norm::kBias, *channels, "channel");
    param.activation.get();
    node.set_output(0, node.input(Norm::kData));
  }

  bool accept(Node /*node*/) {
    activation = param().activation.get().as<Activation>();
    return true;
  }

  static void formats(Formats& formats) {
    formats.add();
    formats.add(kChannelsLast);
  }

  ChannelNormShape configure(const Setup& setup) const {
    const Tensor x = setup.input(Norm::kData);
    const ChannelNormShape shape{.batch = x.dim(0),
                                 .channels = x.dim(1),
                                 .pixels = x.size(2, x.rank()),
                                 .is_planar = x.layout() == kLinear || x.dim(1) == 1,
                                 .groups = param().groups,
                                 .epsilon = param().epsilon};
    setup.reserve_workspace(shape.workspace_size() * sizeof(float));
    setup.offer_in_place();
    return shape;
  }

  void enqueue(const Call& call, const ChannelNormShape& shape) const {
    normalize_channels(shape,
                       {.input = call.input(Norm::kData).data<float>(),
                        .scale = call.input(Norm::kScale).data<float>(),
                        .bias = call.input(Norm::kBias).data<float>(),
                        .activation = activation,
                        .output = call.output().data<float>(),
                        .workspace = call.workspace<float>()},
                       parallel_of(call));
  }

  Activation activation;
};

// A ChannelNorm as it grows from one of the standard ones.
class Growth {
 public:
  Growth(Value input, Value result, ChannelNormParam param)
      : input_(input),
        result_(result),
        param_(std::move(param)),
        scales_(*input.dim(1).number(), 1),
        biases_(scales_.size(), 0) {}

  // Each has a number for each channel, or for each of some equal runs of them.
  void multiply(const std::vector<double>& factors) {
    for (size_t i = 0; i < scales_.size(); ++i) {
      scales_[i] *= factors[i * factors.size() / scales_.size()];
      biases_[i] *= factors[i * factors.size() / scales_.size()];
    }
  }

  void add(const std::vector<double>& terms) {
    for (size_t i = 0; i < biases_.size(); ++i) {
      biases_[i] += terms[i * terms.size() / biases_.size()];
    }
  }

  // Takes in what follows. It changes nothing if a constant would not be finite.
  void finish(Patch& patch) {
    while (take_constant(result_.sole_consumer())) {
      result_ = result_.sole_consumer().output();
    }
    if (const Node reader = result_.sole_consumer(); reader && fusion::activation_of(reader)) {
      param_.activation = fusion::ActivationParam::from(fusion::activation_of(reader));
      result_ = reader.output();
    }

    const auto is_finite = [](double number) { return std::isfinite(static_cast<float>(number)); };
    const auto constant = [&](const std::vector<double>& numbers) {
      return patch.add_constant<float>({std::ssize(numbers)},
                                       [&](float* to) { std::ranges::copy(numbers, to); });
    };
    if (std::ranges::all_of(scales_, is_finite) && std::ranges::all_of(biases_, is_finite)) {
      const std::vector<Value> inputs = {input_, constant(scales_), constant(biases_)};
      patch.replace(result_, patch.add_node(kCpu.op(kChannelNorm), inputs, param_).output());
    }
  }

 private:
  bool take_constant(Node reader) {
    const Value constant =
        reader.is("Mul") || reader.is("Add") ? other_operand(reader, result_) : Value();
    if (!constant.is_constant() || !same_shape(reader.output().shape(), result_.shape())) {
      return false;
    }
    for (int axis = 0; axis < constant.rank(); ++axis) {
      if (!constant.dim(axis).is(1) && axis + result_.rank() - constant.rank() != 1) {
        return false;
      }
    }
    const auto numbers = constant.constant().to_vector<double>();
    reader.is("Mul") ? multiply(numbers) : add(numbers);
    return true;
  }

  Value input_;
  Value result_;
  ChannelNormParam param_;
  std::vector<double> scales_;
  std::vector<double> biases_;
};

bool is_image(Value x) {
  return x.dtype() == DataType::kFloat32 && x.rank() >= 3 && x.dim(1).number().value_or(0) > 0;
}

bool can_grow(Node norm) {
  for (int index = Norm::kScale; index < norm.input_count(); ++index) {
    if (!norm.input(index).is_constant()) {
      return false;
    }
  }
  return is_image(norm.input(Norm::kData)) && only_first_output_is_used(norm);
}

std::vector<double> numbers_of(Node norm, int input) {
  return norm.input(input).constant().to_vector<double>();
}

void fuse_batch_norm(Node norm, Patch& patch) {
  if (!can_grow(norm) || !is_channel_affine(norm)) {
    return;
  }
  std::vector<double> shifts = numbers_of(norm, Norm::kMean);
  std::vector<double> factors = numbers_of(norm, Norm::kVariance);
  const float epsilon = norm.param<BatchNormParam>().epsilon;
  std::ranges::transform(shifts, shifts.begin(), std::negate());
  std::ranges::transform(factors, factors.begin(),
                         [=](double variance) { return 1 / std::sqrt(variance + epsilon); });

  Growth growth(norm.input(Norm::kData), norm.output(), {});
  growth.add(shifts);
  growth.multiply(factors);
  growth.multiply(numbers_of(norm, Norm::kScale));
  growth.add(numbers_of(norm, Norm::kBias));
  growth.finish(patch);
}

// Exporters spell a group normalisation as that of instances, of an image reshaped to its groups.
bool is_regrouped(Node norm, int64_t groups) {
  const Node before = norm.input(Norm::kData).producer();
  const Node after = norm.output().sole_consumer();
  if (!is_reshape(before) || !is_reshape(after)) {
    return false;
  }
  const Value image = before.input(0);
  return is_image(image) && same_shape(image.shape(), after.output().shape()) &&
         same_shape({image.dim(0)}, {norm.output().dim(0)}) && *image.dim(1).number() % groups == 0;
}

void fuse_group_norm(Node norm, Patch& patch) {
  if (!can_grow(norm)) {
    return;
  }
  const int64_t channels = *norm.output().dim(1).number();
  const bool of_instances = norm.is("InstanceNormalization");
  const ChannelNormParam param{of_instances ? channels : norm.param<GroupNormParam>().num_groups,
                               norm.param<InstanceNormParam>().epsilon};

  Growth growth = is_regrouped(norm, channels)
                      ? Growth(norm.input(Norm::kData).producer().input(0),
                               norm.output().sole_consumer().output(), param)
                      : Growth(norm.input(Norm::kData), norm.output(), param);
  growth.multiply(numbers_of(norm, Norm::kScale));
  growth.add(numbers_of(norm, Norm::kBias));
  growth.finish(patch);
}

REGISTER_PLUGIN(ChannelNorm, kCpu.domain, kChannelNorm).inputs(3, 3);

REGISTER_REWRITE(fuse_batch_norm, "", "BatchNormalization")
    .phase(fusion::kPhaseRemainder)
    .device("cpu");
REGISTER_REWRITE(fuse_group_norm, "", "InstanceNormalization")
    .phase(fusion::kPhaseRemainder)
    .device("cpu");
REGISTER_REWRITE(fuse_group_norm, "", "GroupNormalization")
    .phase(fusion::kPhaseRemainder)
    .device("cpu");

}  // namespace
}  // namespace mini_infer::cpu
