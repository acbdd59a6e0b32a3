// What FusedConv and FusedLinear share: Y = activation(product(X, W) + bias + residual).
#pragma once

#include "plugin_packs/common/fusion/activation.h"
#include "plugin_packs/common/fusion/target.h"

namespace mini_infer::fusion {

// The bias and the residual may each be left out. The residual has exactly Y's shape, and may be
// the same tensor as X. All have one type.
enum EpilogueInput : int { kInput = 0, kWeights = 1, kBias = 2, kResidual = 3 };

// A shape rule's checks on the residual and the activation.
void check_epilogue(sdk::ShapeContext& node, const sdk::Shape& output,
                    const ActivationParam& activation);

// A fused node's inputs and activation after it has absorbed the node that makes `result`.
struct GrownEpilogue {
  std::vector<sdk::Value> inputs;
  ActivationParam activation;
  sdk::Value result;
};

// Absorbs the residual Add or the activation that alone reads the node, if there is one.
std::optional<GrownEpilogue> grow_epilogue(sdk::Node node, const ActivationParam& activation);

// The rewrite for a fused operator whose Param has an `activation`.
template <class Param>
void fuse_epilogue(const Target& target, const char* op_type, sdk::Node node, sdk::Patch& patch) {
  auto param = node.param<Param>();
  if (const auto grown = grow_epilogue(node, param.activation)) {
    param.activation = grown->activation;
    patch.replace(grown->result, patch.add_node(target.op(op_type), grown->inputs, param).output());
  }
}

}  // namespace mini_infer::fusion
