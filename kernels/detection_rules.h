// Which boxes a non-maximum suppression keeps, on any device.
#pragma once

#include <cstdint>
#include <limits>

namespace mini_infer {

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

}  // namespace mini_infer
