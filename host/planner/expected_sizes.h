// The sizes that a plan is tuned for: the model's fixed ones, and what the config's `dims` says.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

class ExpectedSizes {
 public:
  explicit ExpectedSizes(const Planning& planning);

  // -1 for a dim that nothing decides.
  Shape operator()(const std::vector<Dim>& dims);

 private:
  std::optional<Evaluator> evaluate_;
  int input_symbols_ = 0;
};

}  // namespace mini_infer
