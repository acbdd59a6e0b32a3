#include "plugin_packs/common/fusion/conv.h"

namespace mini_infer::fusion {
namespace {

using namespace onnx_ops;

void infer_fused_conv(ShapeContext& node, const FusedConvParam& param) {
  const DataType dtype = common_type(node, TypeClass::kFloat);
  const Shape shape = conv_output_shape(node, param);
  check_epilogue(node, shape, param.activation);
  node.set_output(0, dtype, shape);
}

void start_fused_conv(const Target& target, Node conv, Patch& patch) {
  const FusedConvParam param{conv.param<ConvParam>()};
  const std::vector<Value> inputs = {conv.input(kInput), conv.input(kWeights), conv.input(kBias)};
  patch.replace(conv.output(), patch.add_node(target.op(kFusedConv), inputs, param).output());
}

void grow_fused_conv(const Target& target, Node node, Patch& patch) {
  fuse_epilogue<FusedConvParam>(target, kFusedConv, node, patch);
}

}  // namespace

Schema& register_fused_conv(const Target& target) {
  add_rewrite(target, kPhaseEpilogue, "start_fused_conv", "", "Conv", start_fused_conv);
  add_rewrite(target, kPhaseEpilogue, "grow_fused_conv", target.domain, kFusedConv,
              grow_fused_conv);
  return add_schema(target.domain, kFusedConv, infer_fused_conv).inputs(2, 4);
}

}  // namespace mini_infer::fusion
