// LinearAttention.
#include <cmath>

#include "kernels/cpu/extra/linear_attention.h"
#include "plugin_packs/common/cpu/plugin.h"
#include "plugin_packs/common/onnx/linear_attention.h"

namespace mini_infer::cpu_packs {
namespace {

struct LinearAttention : ComputingPlugin<LinearAttention, LinearAttentionParam> {
  static bool accept(Node node) {
    return has_one_computed_type(node) && computed_type(node.input(0)) == ScalarType::kFloat32;
  }

  void configure(const Setup& setup) const {
    const int64_t key_size = setup.input(Param::kQuery).dim(2) / param().q_num_heads;
    const int64_t value_size = setup.input(Param::kValue).dim(2) / param().state_heads();
    const cpu::LinearAttention sizes{.key = {.part_size = key_size},
                                     .value = {.part_size = value_size}};
    setup.reserve_workspace(setup.thread_count() * sizes.workspace_per_thread() * sizeof(float));
  }

  void enqueue(const Call& call) const {
    using Operand = cpu::LinearAttention::Operand;
    const auto operand = [&](int input, int64_t parts) {
      return Operand{call.input(input).data<float>(), parts, call.input(input).dim(2) / parts};
    };
    const int64_t heads = param().state_heads();
    const Operand query = operand(Param::kQuery, param().q_num_heads);
    const float usual_scale = 1 / std::sqrt(static_cast<float>(query.part_size));

    cpu::linear_attention(
        {.batch = call.input(Param::kQuery).dim(0),
         .steps = call.input(Param::kQuery).dim(1),
         .state_heads = heads,
         .output_heads = param().output_heads(),
         .scale = param().scale != 0 ? param().scale : usual_scale,
         .query = query,
         .key = operand(Param::kKey, param().kv_num_heads),
         .value = operand(Param::kValue, heads),
         .decay = call.has_input(Param::kDecay) ? operand(Param::kDecay, heads) : Operand(),
         .beta = call.has_input(Param::kBeta)
                     ? operand(Param::kBeta, call.input(Param::kBeta).dim(2))
                     : Operand(),
         .output = call.output(Param::kResult).data<float>(),
         .past_state = optional_input<float>(call, Param::kPastState),
         .present_state = optional_output<float>(call, Param::kPresentState),
         .all_states = optional_output<float>(call, Param::kAllStates)},
        call.workspace<float>(), parallel_of(call));
  }
};

REGISTER_PLUGIN(LinearAttention, "", "LinearAttention");

}  // namespace
}  // namespace mini_infer::cpu_packs
