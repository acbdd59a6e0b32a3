// TfIdfVectorizer.
#include "plugin_packs/common/onnx/ngrams.h"

namespace mini_infer::onnx_ops {
namespace {

void infer_tf_idf(ShapeContext& node, const NgramParam& param) {
  if (node.input(0).dtype() != DataType::kString) {
    require_type(node, 0, TypeClass::kIndex);
  }
  require_rank(node, 0, 1, 2);
  require(!param.ngram_indexes.empty(), "ngram_indexes is empty");
  const auto [lowest, highest] =
      std::minmax_element(param.ngram_indexes.begin(), param.ngram_indexes.end());
  require(*lowest >= 0, "ngram_indexes holds a negative index");
  require(param.weights.empty() || param.weights.size() == param.ngram_indexes.size(),
          "there must be a weight for each of ngram_indexes");

  Shape shape = node.input(0).shape();
  shape.back() = Dim(*highest) + 1;
  node.set_output(0, DataType::kFloat32, shape);
}

REGISTER_SCHEMA("", "TfIdfVectorizer", infer_tf_idf).versions(9).accepts({DataType::kString});

}  // namespace
}  // namespace mini_infer::onnx_ops
