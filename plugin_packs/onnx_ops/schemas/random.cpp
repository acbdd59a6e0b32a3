// The random operators.
#include "plugin_packs/common/onnx/random.h"

namespace mini_infer::onnx_ops {
namespace {

void infer_random(ShapeContext& node, const RandomParam& param) {
  const Value like = node.input(0);
  const DataType dtype = param.type_or(like ? like.dtype() : DataType::kFloat32);
  require(is_float(dtype), "the output would be ", dtype, ", but must be a floating-point type");
  for (const int64_t size : param.shape) {
    require(size >= 0, "shape holds a negative size");
  }
  node.set_output(0, dtype, like ? like.shape() : Shape(param.shape.begin(), param.shape.end()));
}

void infer_bernoulli(ShapeContext& node, const SeededParam& param) {
  require_type(node, 0, TypeClass::kFloat);
  node.set_output(0, param.type_or(node.input(0).dtype()), node.input(0).shape());
}

void infer_multinomial(ShapeContext& node, const MultinomialParam& param) {
  require_type(node, 0, TypeClass::kFloat);
  require_rank(node, 0, 2);
  require(param.sample_size >= 0, "sample_size is negative");
  node.require(node.input(0).dim(1) >= 1, "there is no class to draw");
  node.set_output(0, param.type_or(DataType::kInt32), {node.input(0).dim(0), param.sample_size});
}

REGISTER_SCHEMA("", "RandomNormal", infer_random).inputs(0).random();
REGISTER_SCHEMA("", "RandomUniform", infer_random).inputs(0).random();
REGISTER_SCHEMA("", "RandomNormalLike", infer_random).random();
REGISTER_SCHEMA("", "RandomUniformLike", infer_random).random();
REGISTER_SCHEMA("", "Bernoulli", infer_bernoulli).versions(15).random();
REGISTER_SCHEMA("", "Multinomial", infer_multinomial).versions(7).random();

}  // namespace
}  // namespace mini_infer::onnx_ops
