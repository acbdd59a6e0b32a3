// GridSample and AffineGrid. A grid's coordinates run from -1 to 1, and name the last axis first.
#pragma once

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

  // As a kernel's own struct, whose enums are in the order of these names.
  template <class Sampling>
  Sampling sampling() const {
    return {choice<typename Sampling::Mode>("mode", mode.starts_with("bi") ? mode.substr(2) : mode,
                                            {"nearest", "linear", "cubic"}),
            choice<typename Sampling::Padding>("padding_mode", padding_mode,
                                               {"zeros", "border", "reflection"}),
            align_corners};
  }
};

struct AffineGridParam {
  bool align_corners = false;

  void fields(Fields& field) { field("align_corners", align_corners); }
};

}  // namespace mini_infer::onnx_ops
