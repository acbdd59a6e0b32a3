#include "plugin_packs/common/cpu/attention.h"

#include "plugin_packs/common/cpu/glue.h"

namespace mini_infer::cpu {
namespace {

using enum fusion::AttentionInput;

struct FusedAttention : sdk::CPUPlugin<FusedAttention, fusion::FusedAttentionParam> {
  AttentionShape configure(const sdk::Setup& setup) const {
    const AttentionShape shape = attention_shape(setup, param());
    setup.reserve_workspace(shape.workspace_size(setup.thread_count()) * sizeof(float));
    return shape;
  }

  void enqueue(const sdk::Call& call, const AttentionShape& shape) const {
    const auto operand = [&](int input) {
      return call.input(input).data<float>() + param().offsets[input];
    };
    attention(shape,
              {.query = operand(kQuery),
               .key = operand(kKey),
               .value = operand(kValue),
               .mask = optional_floats(call, kMask),
               .output = call.output().data<float>(),
               .workspace = call.workspace<float>(),
               .hidden = call.has_input(kHidden) ? call.input(kHidden).data<bool>() : nullptr},
              parallel_of(call));
  }
};

MINI_INFER_ON_LOAD fusion::register_fused_attention(fusion::kCpu);
REGISTER_PLUGIN(FusedAttention, fusion::kCpu.domain, fusion::kFusedAttention);

}  // namespace
}  // namespace mini_infer::cpu
