// MoE and QMoE: each token goes through the few feed-forward networks that its router likes best.
#include <functional>

#include "plugin_packs/common/onnx/elementwise.h"
#include "plugin_packs/common/onnx/packed_linear.h"
#include "plugin_packs/microsoft_ops/codes.h"

namespace mini_infer::microsoft_ops {
namespace {

struct ExpertsParam {
  enum Input { kData, kRouterLogits, kFirstLayer };
  enum Layer { kUp, kDown, kSecondUp };
  enum class Fusion { kNone, kInterleaved, kHalves };

  int64_t chosen = 1;
  bool renormalizes = false;
  bool mixes_sparsely = false;
  std::string activation = "relu";
  int64_t fusion = 0;  // How the first layer holds both the gate and what it gates.
  float alpha = 1;
  float beta = 0;
  std::optional<float> limit;
  bool limits_result = false;

  void fields(Fields& field) {
    field("k", chosen);
    field("normalize_routing_weights", renormalizes);
    field("use_sparse_mixer", mixes_sparsely);
    field("activation_type", activation);
    field("swiglu_fusion", fusion);
    field("activation_alpha", alpha);
    field("activation_beta", beta);
    field("swiglu_limit", limit);
    field("swiglu_limit_after_activation", limits_result);
  }

  bool is_gated() const { return activation == "swiglu" || activation == "geglu"; }
};

// Each layer has weights, scales and a bias. The three layers' zero points follow them.
struct PackedExpertsParam : ExpertsParam {
  enum PackedInput { kFirstZeroPoints = 11, kMixingWeights = 14 };

  int64_t bits = 4;
  std::array<std::optional<int64_t>, 3> bits_of_layer;
  int64_t block_size = 0;  // 0 is a whole column.
  int64_t accuracy_level = 0;
  int64_t prepacked = -1;
  std::string format = "int";

  void fields(Fields& field) {
    ExpertsParam::fields(field);
    field("expert_weight_bits", bits);
    field("fc1_expert_weight_bits", bits_of_layer[kUp]);
    field("fc2_expert_weight_bits", bits_of_layer[kDown]);
    field("fc3_expert_weight_bits", bits_of_layer[kSecondUp]);
    field("block_size", block_size);
    field("accuracy_level", accuracy_level);
    field("weights_prepacked", prepacked);
    field("quant_type", format);
  }
};

void infer_experts(ShapeContext& node, const ExpertsParam& param) {
  refuse_if(param.mixes_sparsely, "use_sparse_mixer");
  choice("activation_type", param.activation,
         {"relu", "relu2", "gelu", "silu", "identity", "swiglu", "geglu"});
  require(0 <= param.fusion && param.fusion <= 2, "swiglu_fusion must be 0, 1 or 2");
  require(param.chosen > 0, "k must be positive");
  require_rank(node, ExpertsParam::kData, 2, 3);
  require_rank(node, ExpertsParam::kRouterLogits, 2);
  require_rank(node, ExpertsParam::kFirstLayer, 3);
  node.require(node.input(ExpertsParam::kRouterLogits).dim(1) ==
                   node.input(ExpertsParam::kFirstLayer).dim(0),
               "the router must have a column for each expert");
  infer_like_first_input(node);
}

void infer_packed_experts(ShapeContext& node, const PackedExpertsParam& param) {
  refuse_if(param.format != "int", "a quant_type other than 'int'");
  refuse_if(param.prepacked == 1, "weights_prepacked");
  require(param.block_size >= 0, "block_size is negative");
  infer_experts(node, param);
}

// Both are [tokens, chosen].
struct Routes {
  Value experts;
  Value weights;
};

Routes route(Builder& build, Value logits, Value mixing_weights, const ExpertsParam& param) {
  const Node best = build.node("TopK", {build.widen(logits), build.list({param.chosen})}, 2);
  const Value experts = best.output(1);
  if (!mixing_weights && param.renormalizes) {
    return {experts, build.op("Softmax", {best.output(0)})};
  }

  const Value all =
      mixing_weights ? build.widen(mixing_weights) : build.op("Softmax", {build.widen(logits)});
  const Value weights = build.op("GatherElements", {all, experts}, with_field("axis", int64_t{1}));
  if (!param.renormalizes) {
    return {experts, weights};
  }
  return {experts, build.op("Div", {weights, build.reduce("ReduceSum", weights, {1})})};
}

Value activate_expert(Builder& build, Value x, const std::string& name) {
  if (name == "gelu" || name == "geglu") {
    return build.op("Gelu", {x}, GeluParam{"tanh"});
  }
  if (name == "relu2") {
    const Value positive = build.op("Relu", {x});
    return build.op("Mul", {positive, positive});
  }
  return name == "identity" ? x : build.op(name == "relu" ? "Relu" : "Swish", {x});
}

Value swiglu(Builder& build, Value gate, Value linear, const ExpertsParam& param) {
  const auto limited = [&](Value x) { return param.limit ? build.op("Min", x, *param.limit) : x; };
  const Value open =
      build.op("Swish", {param.limits_result ? gate : limited(gate)}, AlphaParam{param.alpha});
  if (param.limit) {
    linear = build.op("Max", limited(linear), -*param.limit);
  }
  return build.op(
      "Mul", {param.limits_result ? limited(open) : open, build.op("Add", linear, param.beta)});
}

// `linear` is the second layer's result, if there is one.
Value hidden_units(Builder& build, Value gate, Value linear, const ExpertsParam& param) {
  if (param.is_gated() && !linear) {
    require(param.fusion != 0, param.activation, " needs swiglu_fusion, or a third layer");
    const bool is_interleaved =
        param.fusion == static_cast<int>(ExpertsParam::Fusion::kInterleaved);
    const Dim rows = gate.dim(0);
    const Dim units = gate.dim(1) / 2;
    const Value both =
        build.reshape(gate, is_interleaved ? Shape{rows, units, 2} : Shape{rows, 2, units});
    const auto half = [&](int index) {
      return build.reshape(build.slice(both, is_interleaved ? 2 : 1, index, 1), {rows, units});
    };
    gate = half(0);
    linear = half(1);
  }

  if (param.activation == "swiglu") {
    return swiglu(build, gate, linear, param);
  }
  const Value open = activate_expert(build, gate, param.activation);
  return linear ? build.op("Mul", {open, linear}) : open;
}

// Applies one of the three layers to rows that each name their expert. It gives nothing for a layer
// that the node leaves out.
using ApplyLayer = std::function<Value(int layer, Value rows, Value experts)>;

void mix_experts(Node node, Builder& build, const ExpertsParam& param, Value mixing_weights,
                 const ApplyLayer& apply) {
  const Value logits = node.input(ExpertsParam::kRouterLogits);
  const Value x = node.input(ExpertsParam::kData);
  const Routes routes = route(build, logits, mixing_weights, param);

  const Dim tokens = logits.dim(0);
  const Shape for_each_route = {tokens, param.chosen, x.dim(-1)};
  const Value repeated = build.expand(build.reshape(x, {tokens, 1, x.dim(-1)}), for_each_route);
  const Value rows = build.reshape(repeated, {tokens * param.chosen, x.dim(-1)});

  const Value gate = apply(ExpertsParam::kUp, rows, routes.experts);
  const Value linear = apply(ExpertsParam::kSecondUp, rows, routes.experts);
  const Value results =
      apply(ExpertsParam::kDown, hidden_units(build, gate, linear, param), routes.experts);
  require(static_cast<bool>(results), "the second layer's weights are missing");

  const Value weights = build.reshape(routes.weights, {tokens, param.chosen, 1});
  const Value weighted =
      build.op("Mul", {build.widen(build.reshape(results, for_each_route)), weights});
  build.replace(node.output(), build.reduce("ReduceSum", weighted, {1}));
}

// Each layer has weights and a bias.
void translate_experts(Node node, Builder& build) {
  const auto apply = [&](int layer, Value rows, Value experts) {
    const int first = ExpertsParam::kFirstLayer + 2 * layer;
    if (!node.input(first)) {
      return Value();
    }
    const std::vector inputs = {rows, node.input(first), node.input(first + 1), experts};
    return build.patch().add_node(kExpertLinear, inputs).output();
  };
  mix_experts(node, build, node.param<ExpertsParam>(), {}, apply);
}

Value packed_expert_layer(Node node, Builder& build, int index, Value rows, Value experts) {
  const auto param = node.param<PackedExpertsParam>();
  const int first = ExpertsParam::kFirstLayer + 3 * index;
  if (!node.input(first)) {
    return {};
  }
  require_rank(node, first, 3);
  const Tensor codes = node.input(first).constant();

  PackedLinearParam layer;
  layer.matrices = codes.dim(0);
  layer.columns = codes.dim(1);
  layer.bits = param.bits_of_layer[index].value_or(param.bits);
  layer.may_round_input = param.block_size > 0 && param.accuracy_level == 4;
  require_bits("expert_weight_bits", layer.bits);

  constexpr int64_t kStep = PackedLinearParam::kDepthStep;
  const int64_t depth = codes.dim(2) * 8 / layer.bits;
  layer.block_size = param.block_size > 0 ? param.block_size : ceil_divide(depth, kStep) * kStep;

  // With one for each column, it is the columns' zero points that share bytes.
  const Value given = node.input(PackedExpertsParam::kFirstZeroPoints + index);
  const Value zero_points =
      param.block_size > 0
          ? zero_points_as_floats(build, given, layer.bits, layer.matrices * layer.columns,
                                  ceil_divide(depth, param.block_size))
          : zero_points_as_floats(build, given, layer.bits, layer.matrices, layer.columns);

  return add_packed_linear(build, build.reshape(rows, {rows.dim(0), depth}),
                           {node.input(first), node.input(first + 1), zero_points}, layer,
                           node.input(first + 2), experts);
}

void translate_packed_experts(Node node, Builder& build) {
  const auto apply = [&](int layer, Value rows, Value experts) {
    return packed_expert_layer(node, build, layer, rows, experts);
  };
  const Value mixing_weights = node.input(PackedExpertsParam::kMixingWeights);

  // ONNX Runtime's CPU kernel takes the softmax over the chosen experts, whatever the field says.
  auto param = node.param<PackedExpertsParam>();
  param.renormalizes = param.renormalizes || !mixing_weights;
  mix_experts(node, build, param, mixing_weights, apply);
}

REGISTER_OPERATOR("MoE", infer_experts, translate_experts).inputs(3, 8);
REGISTER_OPERATOR("QMoE", infer_packed_experts, translate_packed_experts).inputs(3, 15);

}  // namespace
}  // namespace mini_infer::microsoft_ops
