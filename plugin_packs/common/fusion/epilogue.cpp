#include "plugin_packs/common/fusion/epilogue.h"

#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::fusion {

using namespace onnx_ops;

void check_epilogue(ShapeContext& node, const Shape& output, const ActivationParam& activation) {
  activation.get();
  if (const Value residual = node.input(kResidual)) {
    node.require_same_shape(residual.shape(), output, "the residual must have the output's shape");
  }
}

std::optional<GrownEpilogue> grow_epilogue(Node node, const ActivationParam& activation) {
  const Value output = node.output();
  const Node reader = output.sole_consumer();
  if (!reader || activation.get()) {
    return std::nullopt;
  }

  std::vector<Value> inputs = {node.input(kInput), node.input(kWeights), node.input(kBias),
                               node.input(kResidual)};
  if (const Activation next = activation_of(reader)) {
    return GrownEpilogue{inputs, ActivationParam::from(next), reader.output()};
  }
  if (reader.is("Add") && !inputs[kResidual]) {
    inputs[kResidual] = other_operand(reader, output);
    if (same_shape(inputs[kResidual].shape(), output.shape())) {
      return GrownEpilogue{inputs, activation, reader.output()};
    }
  }
  return std::nullopt;
}

}  // namespace mini_infer::fusion
