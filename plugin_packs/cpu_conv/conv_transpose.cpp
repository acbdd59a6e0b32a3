// ConvTranspose, channels-last.

#include "kernels/cpu/conv/convolution.h"
#include "plugin_packs/common/cpu/glue.h"
#include "plugin_packs/common/cpu/window.h"
#include "plugin_packs/common/fusion/epilogue.h"

namespace mini_infer::cpu {
namespace {

using fusion::kBias;
using fusion::kInput;
using fusion::kWeights;

class ConvTranspose : public sdk::CPUPlugin<ConvTranspose, onnx_ops::ConvTransposeParam> {
 public:
  bool accept(sdk::Node node) {
    constant_weights_ = node.input(kWeights).is_constant();
    return node.input(kInput).rank() <= kMaxWindowedRank;
  }

  void formats(sdk::Formats& formats) const {
    formats.add(sdk::kChannelsLast).input(kWeights, sdk::kLinear).packed(kWeights);
  }

  void initialize(const sdk::Setup& setup) {
    if (!constant_weights_) {
      return;
    }
    const auto convolution = make_transposed_convolution(shape_of(setup));
    packed_weights_ =
        pack_floats(setup, kWeights, sdk::concat("transposed.groups", param().group),
                    convolution->packed_size(), [&](const float* weights, float* packed) {
                      convolution->pack(weights, packed, parallel_of(setup));
                    });
  }

  std::unique_ptr<Convolution> configure(const sdk::Setup& setup) const {
    auto convolution = make_transposed_convolution(shape_of(setup));
    setup.reserve_workspace((weights_in_workspace(*convolution) + convolution->workspace_size()) *
                            sizeof(float));
    return convolution;
  }

  void enqueue(const sdk::Call& call, const std::unique_ptr<Convolution>& convolution) const {
    auto* workspace = call.workspace<float>();
    if (!constant_weights_) {
      convolution->pack(call.input(kWeights).data<float>(), workspace, parallel_of(call));
    }
    convolution->run({.input = call.input(kInput).data<float>(),
                      .packed_weights = constant_weights_ ? packed_weights_ : workspace,
                      .output = call.output().data<float>(),
                      .epilogue = {.bias = optional_floats(call, kBias)},
                      .workspace = workspace + weights_in_workspace(*convolution)},
                     parallel_of(call));
  }

 private:
  int64_t weights_in_workspace(const Convolution& convolution) const {
    return constant_weights_ ? 0 : round_up(convolution.packed_size(), kFloatsPerCacheLine);
  }

  ConvShape shape_of(const sdk::Call& call) const {
    const std::vector<int64_t> weights = call.input(kWeights).dims().to_vector();
    const std::vector<int64_t> input = image_dims(call.input(kInput));
    return {.batch = input[0],
            .input_channels = weights[0],
            .output_channels = weights[1] * param().group,
            .groups = param().group,
            .window = to_kernel_window(onnx_ops::conv_transpose_window(param(), input, weights))};
  }

  bool constant_weights_ = false;
  const float* packed_weights_ = nullptr;
};

REGISTER_PLUGIN(ConvTranspose, "", "ConvTranspose");

}  // namespace
}  // namespace mini_infer::cpu
