// LinearAttention.
#include "plugin_packs/common/onnx/linear_attention.h"

namespace mini_infer::onnx_ops {
namespace {

void check_heads_and_rule(Node node, const LinearAttentionParam& param) {
  using enum LinearAttentionParam::Input;
  const int rule =
      choice("update_rule", param.update_rule, {"linear", "gated", "delta", "gated_delta"});
  require(static_cast<bool>(node.input(kDecay)) == (rule % 2 == 1) &&
              static_cast<bool>(node.input(kBeta)) == (rule >= 2),
          "decay goes with the gated rules only, and beta with the delta rules");
  require(param.q_num_heads > 0 && param.kv_num_heads > 0 &&
              param.q_num_heads % param.kv_num_heads == 0,
          "q_num_heads must be a positive multiple of kv_num_heads");
  require(
      param.v_num_heads == 0 || (param.v_num_heads > 0 && param.q_num_heads == param.kv_num_heads &&
                                 param.v_num_heads % param.kv_num_heads == 0),
      "v_num_heads must be a multiple of kv_num_heads, and that equal to q_num_heads");
}

void infer_linear_attention(ShapeContext& node, const LinearAttentionParam& param) {
  using enum LinearAttentionParam::Input;
  using enum LinearAttentionParam::Output;
  check_heads_and_rule(node, param);
  const DataType dtype = common_type(node, TypeClass::kFloat, kQuery, kPastState);
  for (const int input : {kQuery, kValue, kDecay, kBeta}) {
    require_type(node, input, TypeClass::kFloat);
    require_rank(node, input, 3);
  }

  const Dim batch = node.input(kQuery).dim(0);
  const Dim steps = node.input(kQuery).dim(1);
  const Dim heads = param.state_heads();
  const Dim key_size = node.input(kQuery).dim(2) / param.q_num_heads;
  const Dim value_size = node.input(kValue).dim(2) / heads;
  require_shape(node, kQuery, {batch, steps, key_size * param.q_num_heads});
  require_shape(node, kKey, {batch, steps, key_size * param.kv_num_heads});
  require_shape(node, kValue, {batch, steps, value_size * heads});
  require_shape(node, kPastState, {batch, heads, key_size, value_size});

  if (const Value decay = node.input(kDecay)) {
    require_shape(node, kDecay, {batch, steps, decay.dim(2) / heads * heads});
    node.require_broadcasts_to(decay.dim(2) / heads, key_size,
                               "decay needs an element for each head, or for each of its keys");
  }
  if (const Value beta = node.input(kBeta)) {
    require_shape(node, kBeta, {batch, steps, beta.dim(2)});
    node.require_broadcasts_to(beta.dim(2), heads, "beta needs one element, or one for each head");
  }

  const DataType state_type = node.input(kPastState) ? node.input(kPastState).dtype() : dtype;
  node.set_output(kResult, dtype, {batch, steps, value_size * param.output_heads()});
  node.set_output(kPresentState, state_type, {batch, heads, key_size, value_size});
  node.set_output(kAllStates, state_type, {batch, steps, heads, key_size, value_size});
}

REGISTER_SCHEMA("", "LinearAttention", infer_linear_attention)
    .versions(27)
    .inputs(3, 6)
    .outputs(1, 3);

}  // namespace
}  // namespace mini_infer::onnx_ops
