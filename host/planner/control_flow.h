// The types and shapes of If, Loop and Scan, which come from planning their bodies.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

// Returns whether the node was an If with a constant condition, and has given way to the nodes of
// one branch. These are not analysed yet.
bool inline_decided_branch(const Planning& planning, ir::Node& node);

void analyse_control_flow(const Planning& planning, ir::Node& node);

}  // namespace mini_infer
