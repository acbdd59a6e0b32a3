// Joins a model's names into the planner's graph.
#pragma once

#include "host/graph/ir.h"
#include "mini_infer/core/engine_config.h"

namespace mini_infer {

// Holds the config's `dims` and `nodes` against the names that the model has.
void check_settings(const Graph& model, const EngineConfig& config);

// The result is sorted and has no node that the outputs do not need. Only its inputs and constants
// have types and shapes yet.
ir::Graph build_graph(const Graph& model, const EngineConfig& config);

// Puts a closed body's nodes in the place of a node, with these values as the body's inputs.
// Returns them, each after those that it depends on. The graph is left to be sorted.
std::vector<ir::Node*> inline_graph(const Graph& body, const EngineConfig& config,
                                    std::span<ir::Value* const> arguments, ir::Node& replaced,
                                    ir::Graph& graph);

}  // namespace mini_infer
