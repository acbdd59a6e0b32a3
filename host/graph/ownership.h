// A constant reads its file whenever it is loaded, and fails once that has been overwritten. So
// whatever a run may still load must be in memory when planning ends.
#pragma once

#include "mini_infer/graph/graph.h"

namespace mini_infer {

inline void own(Constant& constant) {
  constant = Constant::of(constant.load().value());
}

void own_default_values(std::vector<TensorInfo>& inputs);

// The graph's constants and default values, and those of its bodies.
void own_constants(Graph& graph);

}  // namespace mini_infer
