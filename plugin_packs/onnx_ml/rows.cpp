#include "plugin_packs/onnx_ml/rows.h"

namespace mini_infer::onnx_ml {

Dim count_rows(ShapeContext& node) {
  require_type(node, 0, TypeClass::kNumber);
  require_rank(node, 0, 1, 2);
  return node.input(0).rank() == 2 ? node.input(0).dim(0) : 1;
}

ScoreTransform transform_named(const std::string& name) {
  return choice<ScoreTransform>("post_transform", name,
                                {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

void require_length(const char* field, size_t length, size_t expected, const char* each) {
  require(length == expected, field, " has ", length, " items, but must have ", expected,
          ": one for each ", each);
}

}  // namespace mini_infer::onnx_ml
