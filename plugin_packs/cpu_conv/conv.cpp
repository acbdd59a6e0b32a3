// Conv and FusedConv. Their output is always channels-last.

#include "plugin_packs/common/fusion/conv.h"

#include "kernels/cpu/conv/convolution.h"
#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/cpu/window.h"
#include "plugin_packs/common/stock_pack.h"

// cpu_basic converts between layouts.
STOCK_PACK("cpu", "onnx_ops,cpu_basic");

namespace mini_infer::cpu {
namespace {

using fusion::kBias;
using fusion::kInput;
using fusion::kResidual;
using fusion::kWeights;

struct Tactic {
  ConvAlgorithm algorithm;
  const char* name;
};

// In the order of ConvAlgorithm.
constexpr Tactic kTactics[] = {{ConvAlgorithm::kDirect, "direct"},
                               {ConvAlgorithm::kDepthwise, "depthwise"},
                               {ConvAlgorithm::kWinograd2, "winograd_2x2"},
                               {ConvAlgorithm::kWinograd4, "winograd_4x4"},
                               {ConvAlgorithm::kSmallGroups, "small_groups"}};

// A picture's channels. So few are read as they come, in the pass that pads them.
constexpr int64_t kMaxPlanarChannels = 4;

Activation activation_of(const onnx_ops::ConvParam& /*param*/) {
  return {};
}

Activation activation_of(const fusion::FusedConvParam& param) {
  return param.activation.get().as<Activation>();
}

template <class Param>
class Conv : public sdk::CPUPlugin<Conv<Param>, Param> {
 public:
  bool accept(sdk::Node node) {
    activation_ = activation_of(this->param());
    constant_weights_ = node.input(kWeights).is_constant();
    residual_is_input_ = node.input(kResidual) == node.input(kInput);
    return node.input(kInput).rank() <= kMaxWindowedRank;
  }

  void formats(sdk::Formats& formats) const {
    const auto add = [&]() -> sdk::Format& {
      return formats.add(sdk::kChannelsLast).input(kWeights, sdk::kLinear).packed(kWeights);
    };
    add();
    const auto channels = formats.node().input(kInput).dim(1).number();
    if (channels && *channels <= kMaxPlanarChannels) {
      add().input(kInput, sdk::kLinear);
    }
  }

  std::vector<std::string> tactics(const sdk::Call& call) const {
    std::vector<std::string> names;
    if (constant_weights_) {
      for (const ConvAlgorithm algorithm :
           promising_algorithms(shape_of(call), call.thread_count())) {
        names.emplace_back(kTactics[static_cast<int>(algorithm)].name);
      }
    }
    return names;
  }

  void initialize(const sdk::Setup& setup) {
    if (!constant_weights_) {
      return;
    }
    const ConvShape shape = shape_of(setup);
    const ConvAlgorithm likeliest = promising_algorithms(shape, setup.thread_count()).front();
    Tactic tactic = kTactics[static_cast<int>(likeliest)];
    for (const Tactic& timed : kTactics) {
      if (setup.tactic() == timed.name && supports(timed.algorithm, shape)) {
        tactic = timed;
      }
    }

    algorithm_ = tactic.algorithm;
    const auto convolution = make_convolution(algorithm_, shape, 1);
    packed_weights_ =
        pack_floats(setup, kWeights, sdk::concat(tactic.name, ".groups", shape.groups),
                    convolution->packed_size(), [&](const float* weights, float* packed) {
                      convolution->pack(weights, packed, parallel_of(setup));
                    });
  }

  std::unique_ptr<Convolution> configure(const sdk::Setup& setup) const {
    const ConvShape shape = shape_of(setup);
    auto convolution = make_convolution(constant_weights_ ? algorithm_ : cheapest_to_pack(shape),
                                        shape, setup.thread_count());
    setup.reserve_workspace((weights_in_workspace(*convolution) + convolution->workspace_size()) *
                            sizeof(float));
    if (setup.has_input(kResidual) && !residual_is_input_) {
      setup.offer_in_place(kResidual);
    }
    return convolution;
  }

  void enqueue(const sdk::Call& call, const std::unique_ptr<Convolution>& convolution) const {
    const Parallel parallel = parallel_of(call);
    auto* workspace = call.workspace<float>();
    if (!constant_weights_) {
      convolution->pack(call.input(kWeights).data<float>(), workspace, parallel);
    }
    convolution->run(
        {.input = call.input(kInput).data<float>(),
         .packed_weights = constant_weights_ ? packed_weights_ : workspace,
         .output = call.output().data<float>(),
         .epilogue = {optional_floats(call, kBias), optional_floats(call, kResidual), activation_},
         .workspace = workspace + weights_in_workspace(*convolution)},
        parallel);
  }

 private:
  static ConvAlgorithm cheapest_to_pack(const ConvShape& shape) {
    return supports(ConvAlgorithm::kDepthwise, shape) ? ConvAlgorithm::kDepthwise
                                                      : ConvAlgorithm::kDirect;
  }

  int64_t weights_in_workspace(const Convolution& convolution) const {
    return constant_weights_ ? 0 : round_up(convolution.packed_size(), kFloatsPerCacheLine);
  }

  ConvShape shape_of(const sdk::Call& call) const {
    return conv_shape(this->param(), call.input(kInput), call.input(kWeights));
  }

  Activation activation_;
  bool constant_weights_ = false;
  bool residual_is_input_ = false;
  ConvAlgorithm algorithm_ = ConvAlgorithm::kDirect;
  const float* packed_weights_ = nullptr;
};

REGISTER_PLUGIN(Conv<onnx_ops::ConvParam>, "", "Conv");

MINI_INFER_ON_LOAD fusion::register_fused_conv(fusion::kCpu);
REGISTER_PLUGIN(Conv<fusion::FusedConvParam>, fusion::kCpu.domain, fusion::kFusedConv);

}  // namespace
}  // namespace mini_infer::cpu
