#include "plugin_packs/common/fusion/add_layer_norm.h"

#include "plugin_packs/common/onnx/normalization.h"
#include "plugin_packs/common/onnx/patterns.h"

namespace mini_infer::fusion {
namespace {

using namespace onnx_ops;

void infer_add_layer_norm(ShapeContext& node, const AddLayerNormParam& /*param*/) {
  common_type(node, TypeClass::kFloat);
  require_rank(node, 0, 1, kUnbounded);

  const Value x = node.input(0);
  node.require_same_shape(x.shape(), node.input(1).shape(), "the residual must have X's shape");
  require_vector(node, 2, x.dim(-1), "column");
  require_vector(node, 3, x.dim(-1), "column");
  for (int index = 0; index < node.output_count(); ++index) {
    node.set_output(index, x);
  }
}

void fuse_add_layer_norm(const Target& target, Node norm, Patch& patch) {
  const Value sum = norm.input(0);
  const Node add = made_by(sum, "Add");
  const auto param = norm.param<LayerNormParam>();
  if (!add || !same_shape(add.input(0).shape(), add.input(1).shape()) ||
      normalize_axis(param.axis, sum.rank()) != sum.rank() - 1 ||
      !only_first_output_is_used(norm)) {
    return;
  }
  for (const Value weights : {norm.input(1), norm.input(2)}) {
    if (weights && !same_shape(weights.shape(), {sum.dim(-1)})) {
      return;
    }
  }

  const bool keeps_sum = !sum.sole_consumer();
  const Node fused = patch.add_node(target.op(kAddLayerNorm),
                                    {add.input(0), add.input(1), norm.input(1), norm.input(2)},
                                    AddLayerNormParam{param.epsilon}, keeps_sum ? 2 : 1);
  patch.replace(norm.output(), fused.output(0));
  if (keeps_sum) {
    patch.replace(sum, fused.output(1));
  }
}

}  // namespace

Schema& register_add_layer_norm(const Target& target) {
  add_rewrite(target, kPhaseLeftovers, "fuse_add_layer_norm", "", "LayerNormalization",
              fuse_add_layer_norm);
  return add_schema(target.domain, kAddLayerNorm, infer_add_layer_norm).inputs(3, 4).outputs(1, 2);
}

}  // namespace mini_infer::fusion
