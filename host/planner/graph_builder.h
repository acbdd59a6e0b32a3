// Joins a model's names into the planner's graph.
#pragma once

#include "host/graph/ir.h"
#include "mini_infer/core/engine_config.h"

namespace mini_infer {

// The result is sorted and has no node that the outputs do not need. Only its inputs and constants
// have types and shapes yet.
ir::Graph build_graph(const Graph& model, const EngineConfig& config);

}  // namespace mini_infer
