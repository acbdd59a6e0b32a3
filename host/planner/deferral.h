// No shape rule can run on a value of unknown rank. So all that depends on one becomes the body of
// a single last node, which a run plans once it has the ranks. So does all that depends on a node
// whose result has a rank that only a size can tell.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

// For a node whose rule has failed as not implemented: whether that is for want of a size, as where
// a rank is the length of a list, and whether waiting would bring the size.
bool can_wait_for_sizes(const Planning& planning, const ir::Node& node);

// The nodes are in order, are not analysed, and include every reader of their outputs.
void defer(const Planning& planning, const std::vector<ir::Node*>& nodes);

}  // namespace mini_infer
