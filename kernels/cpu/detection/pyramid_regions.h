#pragma once

// RoiAlign as MMCV has it. Its maximum is over the interpolated points, where ONNX's is over the
// weighted pixels. With several feature maps, a box is read from the one that suits its size.

#include <vector>

#include "kernels/cpu/extra/regions.h"

namespace mini_infer::cpu {

struct PyramidAlignment {
  struct Level {
    Images<const float> map;
    float spatial_scale;
  };

  std::vector<Level> levels;  // The finest first.
  RoiAlignment alignment;     // But for its scale.
  float finest_side = 56;     // A box of twice this mean side is on the second level.
  float box_factor = 1;       // Stretches each box about its centre, once its level is chosen.
};

// A box is its image's index, then x1, y1, x2, y2. False if one is too large to sample.
bool align_in_pyramid(const PyramidAlignment& pyramid, const float* boxes,
                      const Images<float>& output, const Parallel& parallel);

}  // namespace mini_infer::cpu
