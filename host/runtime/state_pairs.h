// Which of a program's outputs become which inputs, as the config's `state` says.
#pragma once

#include "host/planner/program.h"

namespace mini_infer {

struct StatePair {
  // A plugin's offer to append to the input in place, where nothing stands in its way.
  struct Growth {
    int input_slot;
    int axis;
  };

  int input;
  int output;
  std::optional<Growth> growth;
};

using StatePairs = std::vector<StatePair>;

// In the order of the inputs. Fails for a name that the model lacks, or a pair that cannot fit.
StatePairs find_state_pairs(const Program& program);

}  // namespace mini_infer
