// GridSample and AffineGrid. A grid's coordinates run from -1 to 1, and name the last axis first.
#pragma once

#include "kernels/grid_sampling.h"
#include "plugin_packs/common/onnx/checks.h"

namespace mini_infer::onnx_ops {

struct GridSampleParam {
  std::string mode = "linear";
  std::string padding_mode = "zeros";
  bool align_corners = false;

  void fields(Fields& field) {
    field("mode", mode);
    field("padding_mode", padding_mode);
    field("align_corners", align_corners);
  }

  // The enums are in the order of these names.
  GridSampling sampling() const {
    return {choice<GridSampling::Mode>("mode", mode.starts_with("bi") ? mode.substr(2) : mode,
                                       {"nearest", "linear", "cubic"}),
            choice<GridSampling::Padding>("padding_mode", padding_mode,
                                          {"zeros", "border", "reflection"}),
            align_corners};
  }
};

struct AffineGridParam {
  bool align_corners = false;

  void fields(Fields& field) { field("align_corners", align_corners); }
};

}  // namespace mini_infer::onnx_ops
