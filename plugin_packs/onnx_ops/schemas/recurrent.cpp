// RNN, GRU and LSTM.
#include "plugin_packs/common/onnx/recurrent.h"

namespace mini_infer::onnx_ops {
namespace {

void infer_recurrent(ShapeContext& node, const RecurrentParam& param) {
  using enum RecurrentParam::Input;
  const DataType dtype = common_type(node, TypeClass::kFloat, kData, kLengths);
  for (const int input : {kInitialH, kInitialC, kPeepholes}) {
    require(!node.input(input) || node.input(input).dtype() == dtype, "input ", input,
            " must have the data's type");
  }
  require_rank(node, kData, 3);
  require_rank(node, kRecurrence, 3);
  require_type(node, kLengths, TypeClass::kIndex);
  require(param.clip.value_or(1) > 0, "clip must be positive");

  const Value x = node.input(kData);
  const Dim steps = x.dim(param.batch_first ? 1 : 0);
  const Dim batch = x.dim(param.batch_first ? 0 : 1);
  const Dim hidden = param.hidden_size ? *param.hidden_size : node.input(kRecurrence).dim(2);
  const Dim directions = param.directions();
  const Dim gates = hidden * gate_count(node);
  const Shape state =
      param.batch_first ? Shape{batch, directions, hidden} : Shape{directions, batch, hidden};

  require_shape(node, kWeights, {directions, gates, x.dim(2)});
  require_shape(node, kRecurrence, {directions, gates, hidden});
  require_shape(node, kBias, {directions, 2 * gates});
  require_shape(node, kLengths, {batch});
  require_shape(node, kInitialH, state);
  require_shape(node, kInitialC, state);
  require_shape(node, kPeepholes, {directions, 3 * hidden});

  Shape all = state;
  all.insert(all.begin() + (param.batch_first ? 1 : 0), steps);
  node.set_output(RecurrentParam::kAll, dtype, all);
  node.set_output(RecurrentParam::kFinalH, dtype, state);
  node.set_output(RecurrentParam::kFinalC, dtype, state);
}

REGISTER_SCHEMA("", "RNN", infer_recurrent).versions(7).inputs(3, 6).outputs(0, 2);
REGISTER_SCHEMA("", "GRU", infer_recurrent).versions(7).inputs(3, 6).outputs(0, 2);
REGISTER_SCHEMA("", "LSTM", infer_recurrent).versions(7).inputs(3, 8).outputs(0, 3);
REGISTER_SCHEMA(kStockDomain, kRoundingLstm, infer_recurrent).inputs(3, 8).outputs(0, 3);

}  // namespace
}  // namespace mini_infer::onnx_ops
