#pragma once

// Non-maximum suppression over all the classes of one image, with a fixed number of results.

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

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

struct DetectionRules {
  static constexpr int64_t kAll = std::numeric_limits<int64_t>::max();

  int64_t most_results = 0;
  int64_t background = -1;
  float least_score = 0;
  float least_overlap = 0;  // From this intersection over union on, the worse box goes.

  // Only so many of the best scores take part: in all, and of each class.
  int64_t most_candidates = kAll;
  int64_t most_of_a_class = kAll;

  bool mixes_classes = false;
  bool orders_corners = true;  // Otherwise a box that is inside out overlaps nothing.

  // What is added to the sides of a box and of an intersection, where corners are whole pixels.
  float box_margin = 0;
  float intersection_margin = 0;
};

using BoxReader = std::function<Corners(int64_t anchor, int64_t label)>;

// Scores are [anchors, classes]. The best comes first, and of equal ones the earlier.
std::vector<Detection> find_best_boxes(const DetectionRules& rules, const float* scores,
                                       int64_t anchors, int64_t classes, const BoxReader& box_of);

}  // namespace mini_infer::cpu
