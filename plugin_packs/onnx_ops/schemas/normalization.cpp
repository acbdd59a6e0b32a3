// The normalisations, and Softmax.
#include "plugin_packs/common/onnx/normalization.h"

namespace mini_infer::onnx_ops {
namespace {

void infer_softmax(ShapeContext& node) {
  require_type(node, 0, TypeClass::kFloat);
  softmax_axes(node);
  node.set_output(0, node.input(0));
}

void infer_layer_norm(ShapeContext& node, const LayerNormParam& param) {
  common_type(node, TypeClass::kFloat);
  Shape shape = node.input(0).shape();
  require_broadcasts(node, 1, shape);
  require_broadcasts(node, 2, shape);
  node.set_output(0, node.input(0));

  std::fill(shape.begin() + normalize_axis(param.axis, node.input(0).rank()), shape.end(), 1);
  node.set_output(1, type_from_code(param.stash_type), shape);
  node.set_output(2, type_from_code(param.stash_type), shape);
}

void infer_rms_norm(ShapeContext& node, const LayerNormParam& param) {
  require_type(node, 0, TypeClass::kFloat);
  require_type(node, 1, TypeClass::kFloat);
  normalize_axis(param.axis, node.input(0).rank());
  require_broadcasts(node, 1, node.input(0).shape());
  node.set_output(0, node.input(1).dtype(), node.input(0).shape());
}

void infer_batch_norm(ShapeContext& node, const BatchNormParam& param) {
  const Value x = node.input(BatchNormParam::kData);
  require_type(node, BatchNormParam::kData, TypeClass::kFloat);
  require_rank(node, BatchNormParam::kData, 1, kUnbounded);

  // Some exporters write spatial = 0 for statistics that are one for each channel all the same.
  const bool for_each_pixel = !param.spatial && node.input(BatchNormParam::kScale).rank() > 1;
  const Shape shape = x.shape();
  for (int index = BatchNormParam::kScale; index <= BatchNormParam::kVariance; ++index) {
    require_type(node, index, TypeClass::kFloat);
    if (for_each_pixel) {
      require_shape(node, index, Shape(shape.begin() + 1, shape.end()));
    } else {
      require_vector(node, index, x.rank() > 1 ? x.dim(1) : 1, "channel");
    }
  }

  node.set_output(BatchNormParam::kResult, x);
  for (int index = 1; index < node.output_count(); ++index) {
    require(!node.output(index) || uses_batch_statistics(node),
            "only a node with training_mode gives statistics");
    node.set_output(index, node.input(BatchNormParam::kMean));
  }
}

void infer_instance_norm(ShapeContext& node) {
  common_type(node, TypeClass::kFloat);
  require_rank(node, 0, 2, kUnbounded);
  require_vector(node, 1, node.input(0).dim(1), "channel");
  require_vector(node, 2, node.input(0).dim(1), "channel");
  node.set_output(0, node.input(0));
}

void infer_group_norm(ShapeContext& node, const GroupNormParam& param) {
  common_type(node, TypeClass::kFloat);
  require_rank(node, 0, 2, kUnbounded);
  require(param.num_groups > 0, "num_groups is ", param.num_groups, ", but must be positive");
  const Dim channels = node.input(0).dim(1);
  node.require(channels % param.num_groups == 0, "the channels must be a multiple of num_groups");

  for (const int index : {1, 2}) {
    if (node.version() < 21) {
      require_vector(node, index, param.num_groups, "group");
    } else {
      require_vector(node, index, channels, "channel");
    }
  }
  node.set_output(0, node.input(0));
}

void infer_lp_norm(ShapeContext& node, const LpNormParam& param) {
  require_type(node, 0, TypeClass::kFloat);
  normalize_axis(param.axis, node.input(0).rank());
  require(param.p == 1 || param.p == 2, "p is ", param.p, ", but must be 1 or 2");
  node.set_output(0, node.input(0));
}

void infer_lrn(ShapeContext& node, const LrnParam& param) {
  require_type(node, 0, TypeClass::kFloat);
  require_rank(node, 0, 2, kUnbounded);
  require(param.size > 0, "size is ", param.size, ", but must be positive");
  node.set_output(0, node.input(0));
}

REGISTER_SCHEMA("", "Softmax", infer_softmax).fields<SoftmaxParam>().carries_range();
REGISTER_SCHEMA("", "LogSoftmax", infer_softmax).fields<SoftmaxParam>().carries_range();
REGISTER_SCHEMA("", "Hardmax", infer_softmax).fields<SoftmaxParam>().carries_range();
REGISTER_SCHEMA("", "LayerNormalization", infer_layer_norm)
    .inputs(2, 3)
    .outputs(1, 3)
    .carries_range();
REGISTER_SCHEMA("", "RMSNormalization", infer_rms_norm).versions(23).inputs(2).carries_range();
REGISTER_SCHEMA("", "BatchNormalization", infer_batch_norm)
    .versions(7)
    .inputs(5)
    .outputs(1, 5)
    .carries_range();
REGISTER_SCHEMA("", "InstanceNormalization", infer_instance_norm)
    .versions(6)
    .inputs(3)
    .fields<InstanceNormParam>()
    .carries_range();
REGISTER_SCHEMA("", "GroupNormalization", infer_group_norm).versions(18).inputs(3).carries_range();
REGISTER_SCHEMA("", "LpNormalization", infer_lp_norm).carries_range();
REGISTER_SCHEMA("", "LRN", infer_lrn).carries_range();

}  // namespace
}  // namespace mini_infer::onnx_ops
