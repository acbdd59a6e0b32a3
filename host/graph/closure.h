// A body may read the names of the graphs around it. Closing its node turns these into ordinary
// inputs, so that no other part of the planner has to know about scopes.
#pragma once

#include "mini_infer/graph/graph.h"

namespace mini_infer {

// The field of a closed node that counts the inputs which closing has appended.
inline constexpr const char* kCaptureCount = "mini_infer.captures";

// Appends each outer name that any of the bodies reads to the node's inputs, and to every body's.
Node close_bodies(Node node);

// If, Loop and Scan.
bool is_control_flow(std::string_view domain, std::string_view op_type);

// Visits the graph's nodes and, at any depth, those of their bodies.
void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit);

}  // namespace mini_infer
