// A step that runs bodies, as the planner describes it to the runtime.
#pragma once

#include "host/planner/body.h"

namespace mini_infer {

// The step's inputs are the operator's own, then those captured values that are no constants.
struct Control {
  enum class Kind {
    kIf,
    kLoop,
    kScan,
    kRest,  // All of a graph that depends on a value of late rank.
  };

  // A tensor that a loop takes apart or puts together, one slice a turn.
  struct Axis {
    int axis = 0;
    bool reversed = false;
  };

  Kind kind = Kind::kRest;
  std::vector<std::shared_ptr<const Body>> bodies;  // Of If: then, else.
  int carried_count = 0;
  std::vector<Axis> scanned;
  std::vector<Axis> stacked;

  // Scan before opset 9 has an input of lengths first, and a batch axis on every tensor.
  bool is_batched = false;
};

}  // namespace mini_infer
