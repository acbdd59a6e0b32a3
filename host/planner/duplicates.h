#pragma once

#include "host/graph/ir.h"

namespace mini_infer {

// Keeps one of the nodes that do the same to the same inputs, such as a mask that every layer
// prepares anew. It runs after the rewrites, since a value with a second reader stops a fusion.
void merge_duplicates(ir::Graph& graph);

}  // namespace mini_infer
