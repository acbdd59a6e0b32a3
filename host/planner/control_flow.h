// The types and shapes of If, Loop and Scan, which come from planning their bodies.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

// The branch that an If with a constant condition takes. Null for any other node.
const Graph* decided_branch(const ir::Node& node);

void analyse_control_flow(const Planning& planning, ir::Node& node);

}  // namespace mini_infer
