#include "plugin_packs/common/onnx/choose_token.h"

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {
namespace {

void infer_choose_token(ShapeContext& node) {
  using enum ChooseTokenPorts::Input;
  require_type(node, kLogits, TypeClass::kFloat);
  require_rank(node, kLogits, 2, kUnbounded);
  require(node.input(kSettings).dtype() == DataType::kFloat64, "the settings must be float64");

  const Value logits = node.input(kLogits);
  const Dim rows = logits.dim(0);
  node.require(product(logits.shape()) == rows * logits.dim(-1),
               "each row must have the logits of one position");
  require_shape(node, kSettings, {rows, int64_t{ChooseTokenPorts::kSettingCount}});

  for (const int list : {kPenalised, kBanned}) {
    require(node.input(list).dtype() == DataType::kInt32, "the lists of tokens must be int32");
    require_rank(node, list, 2);
    node.require(node.input(list).dim(0) == rows, "each row must have its lists of tokens");
  }
  node.set_output(0, DataType::kInt64, {rows});
}

REGISTER_SCHEMA(kStockDomain, kChooseToken.type, infer_choose_token).inputs(4).carries_range();

}  // namespace
}  // namespace mini_infer::onnx_ops
