#pragma once

#include <cstdint>
#include <vector>

namespace mini_infer::cpu {

struct Suppression {
  int64_t most_boxes = 0;
  float overlap_threshold = 0;  // of the intersection over the union
  float score_threshold = 0;
  bool has_centre = false;  // a box is its centre and size, not two opposite corners
};

// The indices of the boxes that no better one overlaps, the best first.
std::vector<int64_t> suppress_overlaps(const Suppression& settings, const float* boxes,
                                       const float* scores, int64_t count);

}  // namespace mini_infer::cpu
