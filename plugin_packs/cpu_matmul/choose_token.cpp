#include "plugin_packs/common/onnx/choose_token.h"

#include <cmath>

#include "kernels/cpu/sampling.h"
#include "plugin_packs/common/cpu/glue.h"

namespace mini_infer::cpu {
namespace {

struct ChooseToken : sdk::CPUPlugin<ChooseToken, sdk::NoParam> {
  using Port = onnx_ops::ChooseTokenPorts;

  static int64_t configure(const sdk::Setup& setup) {
    const int64_t scratch = sampling_workspace_size(setup.input(Port::kLogits).dim(-1));
    setup.reserve_workspace(setup.thread_count() * scratch * sizeof(float));
    return scratch;
  }

  static void enqueue(const sdk::Call& call, int64_t scratch) {
    const int64_t vocabulary = call.input(Port::kLogits).dim(-1);
    const auto* logits = call.input(Port::kLogits).data<float>();
    auto* tokens = call.output().data<int64_t>();

    parallel_of(call).for_each(call.output().size(), [&](int64_t row, int32_t worker) {
      tokens[row] =
          choose_token(std::span(logits + row * vocabulary, vocabulary), sampling_of(call, row),
                       call.workspace<float>() + worker * scratch);
    });
  }

  static Sampling sampling_of(const sdk::Call& call, int64_t row) {
    const double* settings = call.input(Port::kSettings).data<double>() + row * Port::kSettingCount;
    const auto list = [&](int input) {
      const int64_t size = call.input(input).dim(1);
      return std::span(call.input(input).data<int32_t>() + row * size, size);
    };

    const double top_k = settings[Port::kTopK];
    return {.temperature = settings[Port::kTemperature],
            .top_k = top_k >= 1 && top_k <= INT32_MAX ? static_cast<int64_t>(top_k) : 0,
            .top_p = std::fmax(settings[Port::kTopP], 0),
            .penalty = settings[Port::kPenalty],
            .draw = settings[Port::kDraw],
            .penalised = list(Port::kPenalised),
            .banned = list(Port::kBanned)};
  }
};

REGISTER_PLUGIN(ChooseToken, onnx_ops::kStockDomain, onnx_ops::kChooseToken.type);

}  // namespace
}  // namespace mini_infer::cpu
