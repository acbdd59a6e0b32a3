// Chooses among each node's formats, counting the conversions between neighbours.
#pragma once

#include "host/planner/candidates.h"

namespace mini_infer {

// Returns a format for each node, from the candidate with the same index.
std::vector<Format> choose_formats(const ir::Graph& graph, const std::vector<ir::Node*>& nodes,
                                   const std::vector<Candidate>& candidates);

}  // namespace mini_infer
