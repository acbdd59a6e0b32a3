// PackedLinear and ExpertLinear.
#include "plugin_packs/common/onnx/packed_linear.h"

namespace mini_infer::onnx_ops {
namespace {

void require_elements(const ShapeContext& node, int input, Dim count) {
  if (const Value value = node.input(input)) {
    node.require(product(value.shape()) == count, "'", value.name(),
                 "' has the wrong number of elements");
  }
}

void require_constant(Node node, int input) {
  if (const Value value = node.input(input)) {
    require(value.is_constant(), "'", value.name(), "' must be a constant");
  }
}

void set_layer_output(ShapeContext& node, Dim matrices, Dim columns) {
  using enum ChosenWeights::Input;
  require_type(node, kData, TypeClass::kFloat);
  require_constant(node, kWeights);

  const Value x = node.input(kData);
  const Value bias = node.input(kBias);
  const Value choice = node.input(kChoice);
  require(!bias || bias.dtype() == x.dtype(), "the bias must have the input's type");
  require(choice ? choice.dtype() == DataType::kInt64 : matrices.is(1),
          "several matrices need a choice in int64");

  Shape shape = x.shape();
  shape.pop_back();
  require_elements(node, kChoice, product(shape));
  require_elements(node, kBias, matrices * columns);

  shape.push_back(columns);
  node.set_output(0, x.dtype(), shape);
  node.set_multiply_adds(shape, x.dim(-1));
}

void infer_expert_linear(ShapeContext& node) {
  using enum ChosenWeights::Input;
  common_type(node, TypeClass::kFloat, kData, kChoice);
  require_rank(node, kData, 1, kUnbounded);
  require_rank(node, kWeights, 3);
  require(static_cast<bool>(node.input(kChoice)), "the choice is missing");

  const Value weights = node.input(kWeights);
  node.require(weights.dim(2) == node.input(kData).dim(-1),
               "the experts' weights do not fit the input");
  set_layer_output(node, weights.dim(0), weights.dim(1));
}

void infer_packed_linear(ShapeContext& node, const PackedLinearParam& param) {
  using Param = PackedLinearParam;
  require(param.bits == 2 || param.bits == 4 || param.bits == 8, "bits is ", param.bits,
          ", but must be 2, 4 or 8");
  require(0 < param.block_size && param.block_size <= INT32_MAX &&
              param.block_size % Param::kDepthStep == 0,
          "block_size is ", param.block_size, ", but must be a multiple of ", Param::kDepthStep,
          " below 2^31");
  require(param.matrices > 0 && param.columns > 0, "there must be at least one column");
  require(param.levels.empty() ||
              (param.bits == 4 && param.levels.size() == 16 && !node.input(Param::kZeroPoints)),
          "levels need 16 entries, 4 bits and no zero points");
  require_rank(node, Param::kData, 1, kUnbounded);

  const auto depth = node.input(Param::kData).dim(-1).number();
  require(depth && *depth > 0 && *depth % Param::kDepthStep == 0,
          "the depth must be a fixed multiple of ", Param::kDepthStep);

  const Dim columns = Dim(param.matrices) * param.columns;
  const Value codes = node.input(Param::kWeights);
  require(codes.dtype() == DataType::kUInt8, "'", codes.name(), "' must be uint8");
  node.require(product(codes.shape()) % columns == 0, "the columns must be equally long");

  require(static_cast<bool>(node.input(Param::kScales)), "the scales are missing");
  for (const int input : {Param::kScales, Param::kZeroPoints}) {
    require_type(node, input, TypeClass::kFloat);
    require_constant(node, input);
    require_elements(node, input, columns * ceil_divide(Dim(*depth), param.block_size));
  }
  set_layer_output(node, param.matrices, param.columns);
}

REGISTER_SCHEMA(kStockDomain, kExpertLinear.type, infer_expert_linear).inputs(2, 4);
REGISTER_SCHEMA(kStockDomain, kPackedLinear.type, infer_packed_linear).inputs(2, 6);

}  // namespace
}  // namespace mini_infer::onnx_ops
