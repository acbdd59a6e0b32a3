// A model's local function is the portable form of an operator that a pack may have too.
#pragma once

#include "host/registry/registry.h"

namespace mini_infer {

// The role of the body that holds a call's nodes, in case that the packs decline the call.
inline constexpr const char* kFunctionBody = "mini_infer.function";

// The model with each call that a pack implements in place of its nodes. Nothing if it has none.
std::optional<Graph> with_calls_for_packs(const Graph& model, const Registry& registry);

// As for_each_node, but without the nodes that only stand by for a call.
void for_each_needed_node(const Graph& graph, const std::function<void(const Node&)>& visit);

}  // namespace mini_infer
