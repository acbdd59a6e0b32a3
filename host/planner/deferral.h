// No shape rule can run on a value of unknown rank. So all that depends on one becomes the body of
// a single last node, which a run plans once it has the ranks.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

// The nodes are in order, are not analysed, and include every reader of their outputs.
void defer(const Planning& planning, const std::vector<ir::Node*>& nodes);

}  // namespace mini_infer
