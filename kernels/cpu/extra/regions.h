#pragma once

// Pooling boxes of two-dimensional images. The output has an item for each box.

#include "kernels/cpu/extra/samples.h"
#include "kernels/cpu/parallel.h"

namespace mini_infer::cpu {

struct RoiAlignment {
  float spatial_scale = 1;
  int64_t sampling_ratio = 0;  // 0 takes a point for each pixel of a bin
  bool half_pixel = false;
  bool averages = true;  // or takes the maximum
};

// A box is x1, y1, x2, y2, in the image that `items` names. False if one is too large to sample.
template <typename T>
bool roi_align(const RoiAlignment& alignment, const Images<const T>& input, const T* boxes,
               const int64_t* items, const Images<T>& output, const Parallel& parallel);

// Here a box is its image's index, then x1, y1, x2, y2.
template <typename T>
void max_roi_pool(float spatial_scale, const Images<const T>& input, const T* boxes,
                  const Images<T>& output, const Parallel& parallel);

}  // namespace mini_infer::cpu
