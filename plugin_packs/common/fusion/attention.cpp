#include "plugin_packs/common/fusion/attention.h"

#include <cmath>

#include "plugin_packs/common/fusion/attention_rewrites.h"
#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::fusion {

using namespace onnx_ops;

Shape attention_output_shape(ShapeContext& node, const FusedAttentionParam& param) {
  require(param.heads > 0 && param.head_size > 0, "heads and head_size must be positive");
  require(param.scale > 0 && std::isfinite(param.scale), "scale must be positive and finite");
  require(param.offsets.size() == 3, "offsets must have three entries");

  const Dim width = Dim(param.heads) * param.head_size;
  for (const int index : {kQuery, kKey, kValue}) {
    require_rank(node, index, 3);
    require(param.offsets[index] >= 0, "an offset is negative");
    node.require(width + param.offsets[index] <= node.input(index).dim(2),
                 "the heads reach past the end of a row");
    node.require(node.input(index).dim(0) == node.input(kQuery).dim(0), "the batch sizes differ");
  }

  const Value query = node.input(kQuery);
  const Dim keys = node.input(kKey).dim(1);
  node.require(keys == node.input(kValue).dim(1), "there must be a value for each key");
  for (const int index : {kMask, kHidden}) {
    require_rank(node, index, 4);
    require_broadcasts(node, index, {query.dim(0), param.heads, query.dim(1), keys});
  }

  node.set_multiply_adds({query.dim(0), query.dim(1), width}, keys * 2);
  return {query.dim(0), query.dim(1), width};
}

namespace {

void infer_fused_attention(ShapeContext& node, const FusedAttentionParam& param) {
  const DataType dtype = common_type(node, TypeClass::kFloat, 0, kHidden);
  require_type(node, kHidden, TypeClass::kBool);
  node.set_output(0, dtype, attention_output_shape(node, param));
}

}  // namespace

Schema& register_fused_attention(const Target& target) {
  add_rewrite(target, kPhaseCaches, "gather_score_terms", "", "Softmax", gather_score_terms);
  add_rewrite(target, kPhaseAttention, "fuse_spelled_attention", "", "Softmax",
              fuse_spelled_attention);
  add_rewrite(target, kPhaseAttention, "fuse_standard_attention", "", "Attention",
              fuse_standard_attention);
  add_rewrite(target, kPhaseLeftovers, "merge_projections", target.domain, kFusedAttention,
              merge_projections);
  return add_schema(target.domain, kFusedAttention, infer_fused_attention).inputs(3, 5);
}

}  // namespace mini_infer::fusion
