#include "kernels/cpu/extra/suppression.h"

#include <algorithm>
#include <array>

namespace mini_infer::cpu {
namespace {

struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  // From two opposite corners, or from a centre and a size.
  static Box read(const float* numbers, bool has_centre) {
    Box box{};
    for (const int axis : {0, 1}) {
      const float a = has_centre ? numbers[axis] - numbers[axis + 2] / 2 : numbers[axis];
      const float b = has_centre ? numbers[axis] + numbers[axis + 2] / 2 : numbers[axis + 2];
      box.low[axis] = std::min(a, b);
      box.high[axis] = std::max(a, b);
    }
    return box;
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  bool overlaps(const Box& other, float threshold) const {
    const auto common = [&](int axis) {
      return std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]),
                      0.0F);
    };
    const float shared = common(0) * common(1);
    return shared > 0 && shared / (area() + other.area() - shared) > threshold;
  }
};

}  // namespace

std::vector<int64_t> suppress_overlaps(const Suppression& settings, const float* boxes,
                                       const float* scores, int64_t count) {
  // A heap, since most boxes are never reached. The negated index puts the first of equals on top.
  std::vector<std::pair<float, int64_t>> waiting;
  for (int64_t index = 0; index < count; ++index) {
    if (scores[index] > settings.score_threshold) {
      waiting.emplace_back(scores[index], -index);
    }
  }
  std::make_heap(waiting.begin(), waiting.end());

  std::vector<int64_t> chosen;
  std::vector<Box> kept;
  for (; !waiting.empty() && std::ssize(chosen) < settings.most_boxes; waiting.pop_back()) {
    std::pop_heap(waiting.begin(), waiting.end());
    const int64_t index = -waiting.back().second;
    const Box box = Box::read(boxes + 4 * index, settings.has_centre);
    if (std::none_of(kept.begin(), kept.end(), [&](const Box& other) {
          return box.overlaps(other, settings.overlap_threshold);
        })) {
      chosen.push_back(index);
      kept.push_back(box);
    }
  }
  return chosen;
}

}  // namespace mini_infer::cpu
