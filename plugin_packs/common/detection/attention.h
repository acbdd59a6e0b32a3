// The inputs and fields of multi-scale deformable attention.
#pragma once

#include "plugin_packs/common/detection/makers.h"

namespace mini_infer::detection_ops {

enum AttentionInput { kValues, kLevelShapes, kLevelStarts, kLocations, kWeights };

struct DeformableAttentionParam : PluginName {
  int64_t im2col_step = 64;  // Only divides MMCV's work.

  void fields(Fields& field) {
    PluginName::fields(field);
    field("im2col_step", im2col_step);
  }
};

}  // namespace mini_infer::detection_ops
