// The operators on boxes: RoiAlign, MaxRoiPool and NonMaxSuppression.
#pragma once

#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

struct RoiAlignParam {
  std::optional<std::string> coordinate_transformation_mode;
  std::string mode = "avg";
  int64_t output_height = 1;
  int64_t output_width = 1;
  int64_t sampling_ratio = 0;
  float spatial_scale = 1;

  void fields(Fields& field) {
    field("coordinate_transformation_mode", coordinate_transformation_mode);
    field("mode", mode);
    field("output_height", output_height);
    field("output_width", output_width);
    field("sampling_ratio", sampling_ratio);
    field("spatial_scale", spatial_scale);
  }

  bool is_half_pixel(int opset) const {
    const char* usual = opset < 16 ? "output_half_pixel" : "half_pixel";
    return choice("coordinate_transformation_mode", coordinate_transformation_mode.value_or(usual),
                  {"output_half_pixel", "half_pixel"}) == 1;
  }

  bool averages() const { return choice("mode", mode, {"max", "avg"}) == 1; }
};

struct MaxRoiPoolParam {
  Integers pooled_shape;
  float spatial_scale = 1;

  void fields(Fields& field) {
    field.required("pooled_shape", pooled_shape);
    field("spatial_scale", spatial_scale);
  }
};

struct SuppressionParam {
  enum Input { kBoxes, kScores, kMostBoxes, kOverlapThreshold, kScoreThreshold };

  bool center_point_box = false;

  void fields(Fields& field) { field("center_point_box", center_point_box); }

  template <class T>
  static T setting(const Call& call, Input input, T otherwise) {
    return call.has_input(input) ? call.input(input).scalar<T>() : otherwise;
  }
};

}  // namespace mini_infer::onnx_ops
