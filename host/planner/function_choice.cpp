#include "host/planner/function_choice.h"

#include "host/core/text.h"
#include "host/graph/closure.h"
#include "host/planner/analysis.h"
#include "host/planner/candidates.h"
#include "host/planner/graph_builder.h"
#include "host/planner/missing.h"
#include "host/registry/function_calls.h"
#include "host/registry/inference.h"

namespace mini_infer {
namespace {

bool can_be_spelled_out(const Planning& planning, const ir::Node& node) {
  return std::ranges::any_of(
      planning.registry.rewrites(planning.device_type()),
      [&](const Rewrite* rewrite) { return rewrite->op == node.op && rewrite->decomposes(); });
}

bool has_every_operator(const Registry& registry, const Graph& function) {
  bool has_all = true;
  for_each_needed_node(function, [&](const Node& node) {
    has_all = has_all && (is_control_flow(node.domain, node.op_type) ||
                          registry.implements({node.domain, node.op_type}, node.version));
  });
  return has_all;
}

// Why the packs do not take the node, which is a copy that may be changed. Nothing if one does.
std::optional<std::string> objection_to_call(const Planning& planning, ir::Node& node) {
  ir::Graph scratch;
  for (ir::Value*& output : node.outputs) {
    if (output != nullptr) {
      output = &scratch.add_value(output->name);
      output->producer = &node;
    }
  }

  const Schema& schema = *planning.registry.find_schema(node.op, node.version);
  std::erase_if(node.fields, [&](const auto& field) {
    return is_tool_note(field.first) && !schema.fields.contains(field.first);
  });
  const auto guards = capture([&] { return infer(node, schema, *planning.graph.dims); });
  if (!guards.ok()) {
    return fmt::format("the pack {} refuses it: {}", schema.pack->name, guards.status().message());
  }
  if (is_resolved(node) || can_be_spelled_out(planning, node) ||
      find_candidate(planning.registry, node, planning.device_type())) {
    return std::nullopt;
  }

  // The function keeps the work on the device, unless the user wants the pack.
  if (const auto on_cpu = find_candidate(planning.registry, node, "cpu")) {
    const std::string& pack = on_cpu->plugin.creator().pack->name;
    if (pack == node.pinned_pack) {
      return std::nullopt;
    }
    return fmt::format("the pack {} runs it only on the CPU", pack);
  }
  return join(objections_to(planning, node), ", and ");
}

}  // namespace

bool has_function(const ir::Node& node) {
  return node.bodies.contains(kFunctionBody);
}

std::vector<ir::Node*> choose_pack_or_function(const Planning& planning, ir::Node& call) {
  // What the function reads was appended to the call's inputs when its body was closed.
  const std::shared_ptr<const Graph> function = call.bodies.at(kFunctionBody);
  if (function->inputs.size() > call.inputs.size() ||
      function->outputs.size() != call.outputs.size() ||
      planning.registry.find_schema(call.op, call.version) == nullptr) {
    refuse("{} does not match its function", call.describe());
  }
  const auto captures = std::span(call.inputs).last(function->inputs.size());
  const std::vector<ir::Value*> own_inputs(call.inputs.data(), captures.data());

  call.bodies.clear();
  call.fields.erase(kCaptureCount);

  ir::Node trial = call;
  trial.inputs = own_inputs;
  const std::optional<std::string> objection = objection_to_call(planning, trial);

  // Without a function that can run, the packs' own errors say best what is wrong.
  if (!objection || !has_every_operator(planning.registry, *function)) {
    planning.graph.set_inputs(call, own_inputs);
    return {&call};
  }

  log(LogLevel::kWarning,
      fmt::format("{} runs as the model's own function, since {}", call.describe(), *objection));
  return inline_graph(*function, planning.config, captures, call, planning.graph);
}

}  // namespace mini_infer
