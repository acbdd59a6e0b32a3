// Decides who runs a call of a local function: a pack that has the operator, or the function.
#pragma once

#include "host/planner/planning.h"

namespace mini_infer {

// Whether it is a call that still has its function with it. See registry/function_calls.h.
bool has_function(const ir::Node& node);

// Makes the call an ordinary node, or puts the function's nodes in its place. Its inputs must have
// been analysed. Returns the nodes that are left to analyse, each after those that it depends on.
std::vector<ir::Node*> choose_pack_or_function(const Planning& planning, ir::Node& call);

}  // namespace mini_infer
