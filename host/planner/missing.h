// Tells the user why no pack runs a node.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

// What each pack that implements the operator has against this node, whose types are known.
std::vector<std::string> objections_to(const Planning& planning, const ir::Node& node);

// One error for all of these nodes, which no pack defines or takes.
[[noreturn]] void refuse_missing(const Planning& planning,
                                 const std::vector<const ir::Node*>& nodes);

}  // namespace mini_infer
