#pragma once

// Non-maximum suppression over all the classes of one image, with a fixed number of results.

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "kernels/detection_rules.h"

namespace mini_infer::cpu {

// Two opposite corners: both coordinates of one, and then of the other.
using Corners = std::array<float, 4>;

// With the lower coordinates first.
Corners in_order(const Corners& box);

struct Detection {
  int64_t anchor;
  int64_t label;
  float score;
  Corners box;
};

using BoxReader = std::function<Corners(int64_t anchor, int64_t label)>;

// Scores are [anchors, classes]. The best comes first, and of equal ones the earlier.
std::vector<Detection> find_best_boxes(const DetectionRules& rules, const float* scores,
                                       int64_t anchors, int64_t classes, const BoxReader& box_of);

}  // namespace mini_infer::cpu
