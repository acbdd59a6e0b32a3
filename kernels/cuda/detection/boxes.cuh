// Reading the boxes of a suppression, and comparing them.
#pragma once

#include "kernels/cuda/detection/suppression.h"

namespace mini_infer::cuda {

// Two opposite corners: (x, y) and (z, w).
using Corners = float4;

// As std::min and std::max, so that a NaN does what it does on the CPU.
__device__ inline float lower(float a, float b) {
  return b < a ? b : a;
}

__device__ inline float higher(float a, float b) {
  return a < b ? b : a;
}

__device__ inline Corners in_order(Corners box) {
  return {lower(box.x, box.z), lower(box.y, box.w), higher(box.x, box.z), higher(box.y, box.w)};
}

__device__ inline Corners corners_at(const float* boxes, int64_t index) {
  const float* box = boxes + 4 * index;
  return {box[0], box[1], box[2], box[3]};
}

__device__ inline Corners decoded_box(const Suppression& work, int image, int anchor, int label) {
  const int64_t in_batch = image * work.anchors + anchor;
  Corners box = corners_at(
      work.boxes, work.has_box_for_each_class ? in_batch * work.classes + label : in_batch);

  if (work.bases != nullptr) {
    const Corners base = corners_at(work.bases, work.has_bases_for_each_image ? in_batch : anchor);
    if (work.has_centres) {
      box = {box.x * base.z + base.x, box.y * base.w + base.y, base.z * expf(box.z),
             base.w * expf(box.w)};
    } else {
      const Corners a = in_order(box);
      const Corners b = in_order(base);
      box = {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
    }
  }

  if (!work.has_centres) {
    return box;
  }
  return {box.x - box.z / 2, box.y - box.w / 2, box.x + box.z / 2, box.y + box.w / 2};
}

// The products are rounded, and not fused into the sums, so that an overlap at the very threshold
// counts as it does on the CPU.
__device__ inline float overlap(const DetectionRules& rules, Corners a, Corners b) {
  if (a.z < b.x || b.z < a.x || a.w < b.y || b.w < a.y) {
    return 0;
  }
  const auto common = [&](float side) { return side >= 0 ? side + rules.intersection_margin : 0; };
  const auto area = [&](Corners box) {
    return __fmul_rn(box.z - box.x + rules.box_margin, box.w - box.y + rules.box_margin);
  };

  const float shared = __fmul_rn(common(lower(a.z, b.z) - higher(a.x, b.x)),
                                 common(lower(a.w, b.w) - higher(a.y, b.y)));
  return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

}  // namespace mini_infer::cuda
