#pragma once

#include "plugin_packs/common/cuda/tensors.h"

namespace mini_infer::cuda_packs {

// The tactic that won at the shapes that the plan was tuned for. A tiling for one size can be many
// times too slow at another, so far from those shapes heuristics choose instead.
class TunedTactic {
 public:
  TunedTactic() = default;

  explicit TunedTactic(const Setup& setup)
      : name_(setup.tactic()), outputs_(setup.output().size()) {}

  std::string for_shapes(const Setup& setup) const {
    const int64_t outputs = setup.output().size();
    return outputs < 2 * outputs_ && outputs_ < 2 * outputs ? name_ : std::string();
  }

 private:
  std::string name_;
  int64_t outputs_ = 0;
};

}  // namespace mini_infer::cuda_packs
