// The fields of MMCV's and mmdeploy's RoiAlign.
#pragma once

#include "plugin_packs/common/detection/makers.h"
#include "plugin_packs/common/onnx/detection.h"

namespace mini_infer::detection_ops {

struct BinsParam : PluginName {
  int64_t output_height = 1;
  int64_t output_width = 1;
  int64_t sampling_ratio = 0;

  void fields(Fields& field) {
    PluginName::fields(field);
    field("output_height", output_height);
    field("output_width", output_width);
    field("sampling_ratio", sampling_ratio);
  }

  RoiAlignParam as_standard(bool half_pixel, bool averages, float spatial_scale) const {
    return {half_pixel ? "half_pixel" : "output_half_pixel",
            averages ? "avg" : "max",
            output_height,
            output_width,
            sampling_ratio,
            spatial_scale};
  }
};

struct MmcvAlignParam : BinsParam {
  float spatial_scale = 1;
  std::string mode = "avg";
  bool aligned = true;

  void fields(Fields& field) {
    BinsParam::fields(field);
    field("spatial_scale", spatial_scale);
    field("mode", mode);
    field("aligned", aligned);
  }

  bool averages() const { return choice("mode", mode, {"max", "avg"}) == 1; }
};

struct PyramidParam : BinsParam {
  std::vector<float> featmap_strides;
  bool averages = true;
  float roi_scale_factor = 1;
  int64_t finest_scale = 56;
  bool aligned = false;

  void fields(Fields& field) {
    BinsParam::fields(field);
    field.required("featmap_strides", featmap_strides);
    field("pool_mode", averages);
    field("roi_scale_factor", roi_scale_factor);
    field("finest_scale", finest_scale);
    field("aligned", aligned);
  }
};

}  // namespace mini_infer::detection_ops
