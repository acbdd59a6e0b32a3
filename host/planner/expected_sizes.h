// The sizes that a plan is tuned for.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

class ExpectedSizes {
 public:
  // The model's fixed sizes, and what the config's `dims` says.
  explicit ExpectedSizes(const Planning& planning);

  // A ladder of guesses, from small to large, where those leave some of the inputs' sizes open.
  static std::vector<ExpectedSizes> likely(const Planning& planning);

  // -1 for a dim that nothing decides.
  Shape operator()(const std::vector<Dim>& dims);

 private:
  // Fails if the model cannot take these values of its inputs' symbols.
  ExpectedSizes(const ir::Graph& graph, std::vector<int64_t> symbols);

  std::optional<Evaluator> evaluate_;
  int input_symbols_ = 0;
};

}  // namespace mini_infer
