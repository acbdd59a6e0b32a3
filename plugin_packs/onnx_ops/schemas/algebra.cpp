// Det and GroupedMatMul.
#include "plugin_packs/common/onnx/matmul.h"

namespace mini_infer::onnx_ops {
namespace {

void infer_det(ShapeContext& node) {
  const Value x = node.input(0);
  require_type(node, 0, TypeClass::kFloat);
  require_rank(node, 0, 2, kUnbounded);
  node.require(x.dim(-1) == x.dim(-2), "the matrices must be square");

  Shape shape = x.shape();
  shape.resize(shape.size() - 2);
  node.set_output(0, x.dtype(), shape);
}

void infer_grouped_matmul(ShapeContext& node, const GroupedMatMulParam& param) {
  using enum GroupedMatMulParam::Input;
  const DataType dtype = common_type(node, TypeClass::kFloat, kTokens, kChoices);
  require(!node.input(kBias) || node.input(kBias).dtype() == dtype,
          "the bias must have the tokens' type");
  require_type(node, kChoices, TypeClass::kIndex);
  require_rank(node, kWeights, 3);
  require_rank(node, kChoices, 2);

  const Value weights = node.input(kWeights);
  const Value choices = node.input(kChoices);
  const Dim columns = weights.dim(param.transpose_b ? 1 : 2);
  require_shape(node, kTokens, {choices.dim(0), weights.dim(param.transpose_b ? 2 : 1)});
  require_shape(node, kBias, {weights.dim(0), columns});
  node.set_output(0, dtype, {choices.dim(0), choices.dim(1), columns});
}

REGISTER_SCHEMA("", "Det", infer_det).versions(11);
REGISTER_SCHEMA("", "GroupedMatMul", infer_grouped_matmul).versions(29).inputs(3, 4);

}  // namespace
}  // namespace mini_infer::onnx_ops
