// FlexAttention, from ONNX's preview. It is plain Attention unless it has a body that changes the
// scores, and the host refuses those.
#include "mini_infer/sdk/builder.h"
#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {
namespace {

struct FlexAttentionParam {
  std::optional<float> scale;
  std::optional<int64_t> softmax_precision;

  void fields(Fields& field) {
    field("scale", scale);
    field("softmax_precision", softmax_precision);
  }
};

void infer_flex_attention(ShapeContext& node) {
  for (int input = 0; input < node.input_count(); ++input) {
    require_rank(node, input, 4);
  }
  Shape shape = node.input(0).shape();
  shape.back() = node.input(2).dim(-1);
  node.set_output(0, common_type(node, TypeClass::kFloat), shape);
}

void translate_flex_attention(Node node, Builder& build) {
  const std::vector<Value> inputs = {build.widen(node.input(0)), build.widen(node.input(1)),
                                     build.widen(node.input(2))};
  build.replace(node.output(), build.op("Attention", inputs, node.param<FlexAttentionParam>()));
}

REGISTER_SCHEMA("ai.onnx.preview", "FlexAttention", infer_flex_attention)
    .fields<FlexAttentionParam>()
    .inputs(3);
REGISTER_DECOMPOSITION(translate_flex_attention, "ai.onnx.preview", "FlexAttention")
    .phase(MI_PHASE_TRANSLATE);

}  // namespace
}  // namespace mini_infer::onnx_ops
