// The GELUs, and the sums with a bias that come with them.
#include "plugin_packs/common/onnx/elementwise.h"
#include "plugin_packs/microsoft_ops/translation.h"

namespace mini_infer::microsoft_ops {
namespace {

// Gelu, BiasGelu and FastGelu.
void translate_gelu(Node node, Builder& build) {
  const GeluParam form{node.is("FastGelu", kDomain) ? "tanh" : "none"};
  build.replace(node.output(), build.op("Gelu", {build.add(node.input(0), node.input(1))}, form));
}

struct QuickGeluParam {
  float alpha = 1.702F;

  void fields(Fields& field) { field("alpha", alpha); }
};

void translate_quick_gelu(Node node, Builder& build) {
  const AlphaParam slope{node.param<QuickGeluParam>().alpha};
  build.replace(node.output(), build.op("Swish", {node.input(0)}, slope));
}

void infer_bias_split_gelu(ShapeContext& node) {
  require_rank(node, 0, 1, kUnbounded);
  Shape shape = node.input(0).shape();
  node.require(shape.back() % 2 == 0, "the last dim must be even");
  shape.back() = shape.back() / 2;
  node.set_output(0, node.input(0).dtype(), shape);
}

void translate_bias_split_gelu(Node node, Builder& build) {
  const Value both = build.add(node.input(0), node.input(1));
  const Dim half = node.output().dim(-1);
  const Value gate = build.op("Gelu", {build.slice(both, -1, half, half)});
  build.replace(node.output(), build.op("Mul", {build.slice(both, -1, 0, half), gate}));
}

void translate_bias_add(Node node, Builder& build) {
  build.replace(node.output(), build.add(build.add(node.input(0), node.input(1)), node.input(2)));
}

REGISTER_OPERATOR("Gelu", infer_like_first_input, translate_gelu).carries_range();
REGISTER_OPERATOR("BiasGelu", infer_like_first_input, translate_gelu).inputs(2).carries_range();
REGISTER_OPERATOR("FastGelu", infer_like_first_input, translate_gelu).inputs(1, 2).carries_range();
REGISTER_OPERATOR("QuickGelu", infer_like_first_input, translate_quick_gelu)
    .fields<QuickGeluParam>()
    .carries_range();
REGISTER_OPERATOR("BiasSplitGelu", infer_bias_split_gelu, translate_bias_split_gelu)
    .inputs(2)
    .carries_range();
REGISTER_OPERATOR("BiasAdd", infer_like_first_input, translate_bias_add).inputs(3).carries_range();

}  // namespace
}  // namespace mini_infer::microsoft_ops
