#include "host/planner/sized_tactics.h"

#include <algorithm>

namespace mini_infer {

const std::string& nearest_tactic(const SizedTactics& tactics, int64_t size) {
  static const std::string none;
  constexpr double kFarRatio = 2;

  const std::string* nearest = &none;
  double least_ratio = kFarRatio;
  for (const auto& [tuned_size, name] : tactics) {
    const double ratio = static_cast<double>(std::max(size, tuned_size)) /
                         static_cast<double>(std::min(size, tuned_size));
    if (ratio < least_ratio) {
      least_ratio = ratio;
      nearest = &name;
    }
  }
  return *nearest;
}

}  // namespace mini_infer
