// The operators on boxes: RoiAlign, MaxRoiPool and NonMaxSuppression.
#include "plugin_packs/common/onnx/detection.h"

namespace mini_infer::onnx_ops {
namespace {

void require_image_and_boxes(const ShapeContext& node, int64_t box_length) {
  common_type(node, TypeClass::kFloat, 0, 2);
  require_rank(node, 0, 4);
  require_rank(node, 1, 2);
  require_shape(node, 1, {node.input(1).dim(0), box_length});
}

void infer_roi_align(ShapeContext& node, const RoiAlignParam& param) {
  require_image_and_boxes(node, 4);
  require_type(node, 2, TypeClass::kIndex);
  require_vector(node, 2, node.input(1).dim(0), "box");
  require(param.output_height > 0 && param.output_width > 0, "the output's size must be positive");
  node.set_output(
      0, node.input(0).dtype(),
      {node.input(1).dim(0), node.input(0).dim(1), param.output_height, param.output_width});
}

void infer_max_roi_pool(ShapeContext& node, const MaxRoiPoolParam& param) {
  const Integers& pooled = param.pooled_shape;
  require_image_and_boxes(node, 5);
  require(pooled.size() == 2 && pooled[0] > 0 && pooled[1] > 0,
          "pooled_shape must be a positive height and width");
  node.set_output(0, node.input(0).dtype(),
                  {node.input(1).dim(0), node.input(0).dim(1), pooled[0], pooled[1]});
}

void infer_suppression(ShapeContext& node) {
  using enum SuppressionParam::Input;
  common_type(node, TypeClass::kFloat, kBoxes, kMostBoxes);
  require_rank(node, kScores, 3);
  require_shape(node, kBoxes, {node.input(kScores).dim(0), node.input(kScores).dim(2), 4});
  for (const int input : {kMostBoxes, kOverlapThreshold, kScoreThreshold}) {
    require_scalar(node, input);
  }
  node.set_output(0, DataType::kInt64, {node.late_dim(), 3});
}

REGISTER_SCHEMA("", "RoiAlign", infer_roi_align).versions(10).inputs(3);
REGISTER_SCHEMA("", "MaxRoiPool", infer_max_roi_pool).inputs(2);
REGISTER_SCHEMA("", "NonMaxSuppression", infer_suppression)
    .versions(10)
    .inputs(2, 5)
    .fields<SuppressionParam>();

}  // namespace
}  // namespace mini_infer::onnx_ops
