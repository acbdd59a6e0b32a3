#include "kernels/cpu/detection/best_boxes.h"

#include <algorithm>

namespace mini_infer::cpu {
namespace {

struct Candidate {
  float score;
  int64_t place;  // Among the scores.

  bool operator<(const Candidate& other) const {
    return score != other.score ? score < other.score : place > other.place;
  }
};

// Nearly all scores are too low, so a block is first looked at as a whole.
std::vector<Candidate> find_candidates(const DetectionRules& rules, const float* scores,
                                       int64_t count, int64_t classes) {
  constexpr int64_t kBlock = 32;
  const float least = rules.least_score;
  std::vector<Candidate> candidates;

  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t last = std::min(first + kBlock, count);
    int passes = 0;
#pragma omp simd reduction(| : passes)
    for (int64_t place = first; place < last; ++place) {
      passes |= scores[place] >= least ? 1 : 0;
    }

    for (int64_t place = first; passes != 0 && place < last; ++place) {
      if (scores[place] >= least && (rules.background < 0 || place % classes != rules.background)) {
        candidates.push_back({scores[place], place});
      }
    }
  }
  return candidates;
}

float overlap(const DetectionRules& rules, const Corners& a, const Corners& b) {
  const auto common = [&](int axis) {
    const float side = std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]);
    return side >= 0 ? side + rules.intersection_margin : 0;
  };
  const auto area = [&](const Corners& box) {
    return (box[2] - box[0] + rules.box_margin) * (box[3] - box[1] + rules.box_margin);
  };

  const float shared = common(0) * common(1);
  return shared > 0 ? shared / (area(a) + area(b) - shared) : 0;
}

}  // namespace

Corners in_order(const Corners& box) {
  return {std::min(box[0], box[2]), std::min(box[1], box[3]), std::max(box[0], box[2]),
          std::max(box[1], box[3])};
}

// Going through all classes at once, best first, gives what suppressing each class and then sorting
// gives. But it can stop at the last result, so a heap takes the place of the sort.
std::vector<Detection> find_best_boxes(const DetectionRules& rules, const float* scores,
                                       int64_t anchors, int64_t classes, const BoxReader& box_of) {
  std::vector<Candidate> waiting = find_candidates(rules, scores, anchors * classes, classes);
  std::make_heap(waiting.begin(), waiting.end());

  std::vector<Detection> results;
  std::vector<int64_t> seen_of_class(waiting.empty() ? 0 : classes);
  std::vector<std::vector<Corners>> kept(seen_of_class.size());

  for (int64_t seen = 0;
       !waiting.empty() && seen < rules.most_candidates && std::ssize(results) < rules.most_results;
       ++seen) {
    std::pop_heap(waiting.begin(), waiting.end());
    const auto [score, place] = waiting.back();
    waiting.pop_back();

    const int64_t label = place % classes;
    if (++seen_of_class[label] > rules.most_of_a_class) {
      continue;
    }

    const Corners given = box_of(place / classes, label);
    const Corners box = rules.orders_corners ? in_order(given) : given;
    std::vector<Corners>& rivals = kept[rules.mixes_classes ? 0 : label];
    if (std::none_of(rivals.begin(), rivals.end(), [&](const Corners& rival) {
          return overlap(rules, box, rival) >= rules.least_overlap;
        })) {
      rivals.push_back(box);
      results.push_back({place / classes, label, score, given});
    }
  }
  return results;
}

}  // namespace mini_infer::cpu
