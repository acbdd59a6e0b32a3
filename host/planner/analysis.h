// Gives every value its type and shape, and computes now what no input can change.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

// Infers the node's outputs and folds it if it can. Returns what it requires of each run.
std::vector<Guard> analyse_node(const Planning& planning, ir::Node& node, const Schema& schema);

// Whether analysis has already given the node's outputs their contents.
bool is_resolved(const ir::Node& node);

void analyse_graph(const Planning& planning);

// After the rewrites: folds what was kept for them to see, and what they have made constant.
void fold_remaining(const Planning& planning);

}  // namespace mini_infer
