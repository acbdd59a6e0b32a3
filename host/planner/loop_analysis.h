// Plans the body of a Loop or Scan with all that stays the same from turn to turn.
#pragma once

#include "host/planner/body_draft.h"

namespace mini_infer {

// Fills in the control, and returns what is known of the node's outputs. A carried value that the
// body returns unchanged is captured instead, so the node may lose outputs.
std::vector<Outline> analyse_loop(const Planning& planning, ir::Node& node, Control& control);

}  // namespace mini_infer
