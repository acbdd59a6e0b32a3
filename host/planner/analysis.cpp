#include "host/planner/analysis.h"

#include <unordered_set>

#include "host/graph/closure.h"
#include "host/planner/candidates.h"
#include "host/planner/control_flow.h"
#include "host/planner/deferral.h"
#include "host/planner/function_choice.h"
#include "host/planner/graph_builder.h"
#include "host/planner/missing.h"
#include "host/planner/shape_origin.h"
#include "host/planner/solo_call.h"
#include "host/registry/function_calls.h"
#include "host/registry/inference.h"

namespace mini_infer {
namespace {

// A node is folded if its results are small, or not much larger than its inputs.
constexpr size_t kFoldedBytes = size_t{1} << 20;
constexpr size_t kFoldedGrowth = 4;

// What shape rules may need to read is folded even without optimisation.
constexpr size_t kAlwaysFoldedBytes = 1024;

Operand operand_of(const ir::Value* value) {
  Operand operand;
  if (value != nullptr) {
    operand.representation.dtype = value->dtype;
    for (const Dim dim : value->dims) {
      operand.shape.push_back(is_number(dim) ? dim.number : -1);
    }
  }
  return operand;
}

size_t known_bytes(const std::vector<ir::Value*>& values) {
  size_t total = 0;
  for (const ir::Value* value : values) {
    if (const Operand operand = operand_of(value); operand.is_present() && operand.is_sized()) {
      total += operand.bytes();
    }
  }
  return total;
}

bool is_worth_folding(const Planning& planning, const ir::Node& node) {
  const auto is_constant = [](const ir::Value* input) { return !input || input->constant; };
  if (node.control || (node.schema->table.flags & MI_SCHEMA_RANDOM) != 0 || node.has_boxes() ||
      !std::all_of(node.inputs.begin(), node.inputs.end(), is_constant)) {
    return false;
  }

  const size_t bytes = known_bytes(node.outputs);
  if (bytes <= kAlwaysFoldedBytes) {
    return true;
  }
  return planning.config.optimize && planning.folded_memory.has_room(bytes) &&
         planning.weights.budget().has_room(bytes) &&
         bytes <= std::max(kFoldedBytes, kFoldedGrowth * known_bytes(node.inputs));
}

// Small results, and those whose size only the data could tell, may find the budget spent.
Storage as_folded(const Planning& planning, const Storage& storage) {
  if (!planning.folded_memory.has_room(storage.bytes())) {
    return storage;
  }
  return charged(storage, planning.folded_memory.charge(storage.bytes()));
}

void fold(const Planning& planning, ir::Node& node, Plugin& plugin) {
  std::vector<Operand> operands;
  for (const ir::Value* input : node.inputs) {
    operands.push_back(operand_of(input));
    if (input != nullptr) {
      operands.back().storage = input->contents().storage();
    }
  }
  for (const ir::Value* output : node.outputs) {
    operands.push_back(operand_of(output));
  }

  SoloCall call(planning, node, plugin, operands);
  const std::vector<Operand> results = call.run();
  for (size_t index = 0; index < results.size(); ++index) {
    if (const auto& [representation, shape, storage] = results[index]; node.outputs[index]) {
      const Tensor tensor =
          Tensor::create(representation.dtype, shape, as_folded(planning, storage)).value();
      node.outputs[index]->become_constant(Constant::of(with_own_text(tensor)));
    }
  }
}

bool try_fold(const Planning& planning, ir::Node& node) {
  if (is_resolved(node) || !is_worth_folding(planning, node)) {
    return false;
  }

  auto candidate = find_candidate(planning.registry, node, "cpu", [&](const Format& format) {
    return is_as_in_model(format, node);
  });
  if (!candidate) {
    return false;
  }

  with_context([&] { return describe(node, candidate->plugin.creator()); },
               [&] { fold(planning, node, candidate->plugin); });
  node.late_dims.clear();
  return true;
}

// Lists every missing operator before the first of them stops the inference.
void require_schemas(const Planning& planning, const std::vector<ir::Node*>& nodes) {
  const Registry& registry = planning.registry;
  std::deque<ir::Node> in_bodies;
  std::vector<const ir::Node*> missing(nodes.begin(), nodes.end());
  for (const ir::Node* node : nodes) {
    for (const auto& [role, body] : node->bodies) {
      if (role == kFunctionBody) {
        continue;
      }
      for_each_needed_node(*body, [&](const Node& inner) {
        missing.push_back(&in_bodies.emplace_back(ir::Node{
            .name = inner.name, .op = {inner.domain, inner.op_type}, .version = inner.version}));
      });
    }
  }

  bool any_undefined = false;
  std::erase_if(missing, [&](const ir::Node* node) {
    if (is_control_flow(node->op.domain, node->op.type)) {
      return true;
    }
    const bool undefined = registry.find_schema(node->op, node->version) == nullptr;
    any_undefined = any_undefined || undefined;
    return !undefined && registry.implements(node->op, node->version);
  });

  // An operator with only a schema may yet be folded or rewritten away.
  if (any_undefined) {
    refuse_missing(planning, missing);
  }
}

void analyse_operator(const Planning& planning, ir::Node& node) {
  if (!node.bodies.empty()) {
    fail(StatusCode::kNotImplemented, "{}: only If, Loop and Scan can have a body",
         node.describe());
  }

  const Schema& schema = *planning.registry.find_schema(node.op, node.version);
  std::erase_if(node.fields, [&](const auto& field) {
    return is_tool_note(field.first) && !schema.fields.contains(field.first);
  });

  for (Guard& guard : analyse_node(planning, node, schema)) {
    planning.graph.guards.push_back(std::move(guard));
  }
  if (is_resolved(node)) {
    planning.graph.remove(node);
  }
}

[[noreturn]] void refuse_node(const ir::Node& node, const Status& status) {
  const bool is_misfit = status.code() == StatusCode::kInvalidArgument;
  if (const ir::Value* origin = is_misfit ? nearest_foreign_shape(node.inputs) : nullptr) {
    refuse("{}\n  before it, the shape rule of {} in the pack {} gives {}", status.message(),
           origin->producer->describe(), origin->producer->schema->pack->name,
           type_and_shape(*origin));
  }
  throw Error(status);
}

// No rewrite sees into a body, so what only bodies read need not wait to be folded. A body can pack
// its weights only if they are constants by now.
void fold_for_bodies(const Planning& planning, const ir::Node& node) {
  const auto is_control = [](const ir::Use& use) { return !use.node->bodies.empty(); };
  for (const ir::Value* input : node.inputs) {
    ir::Node* producer = input != nullptr ? input->producer : nullptr;
    if (producer != nullptr && !producer->is_late() &&
        std::ranges::all_of(input->uses, is_control) && try_fold(planning, *producer)) {
      planning.graph.remove(*producer);
    }
  }
}

// Returns the nodes of a branch, if the node has given way to them.
std::vector<ir::Node*> analyse_or_inline(const Planning& planning, ir::Node& node) {
  if (const Graph* branch = decided_branch(node)) {
    return inline_graph(*branch, planning.config, std::span(node.inputs).subspan(1), node,
                        planning.graph);
  }
  fold_for_bodies(planning, node);
  analyse_control_flow(planning, node);
  return {};
}

}  // namespace

bool is_resolved(const ir::Node& node) {
  return std::none_of(node.outputs.begin(), node.outputs.end(),
                      [&](const ir::Value* output) { return output && output->producer == &node; });
}

std::vector<Guard> analyse_node(const Planning& planning, ir::Node& node, const Schema& schema) {
  std::vector<Guard> guards = with_context(
      [&] { return node.describe(); }, [&] { return infer(node, schema, *planning.graph.dims); });

  if ((schema.table.flags & MI_SCHEMA_FOLDS_LATE) == 0 && try_fold(planning, node)) {
    return {};
  }
  return guards;
}

void fold_remaining(const Planning& planning) {
  for (ir::Node* node : planning.graph.nodes()) {
    // Others already use a late node's symbols, which only running it will bind.
    if (node->linked && !node->is_late() && try_fold(planning, *node)) {
      planning.graph.remove(*node);
    }
  }
}

void analyse_graph(const Planning& planning) {
  ir::Graph& graph = planning.graph;
  require_schemas(planning, graph.nodes());

  std::unordered_set<const ir::Node*> waiting;
  const auto must_wait = [&](const ir::Value* input) {
    return input != nullptr && (input->has_late_rank() || waiting.contains(input->producer));
  };

  std::vector<ir::Node*> pending = graph.nodes();
  std::ranges::reverse(pending);
  while (!pending.empty()) {
    ir::Node& node = *pending.back();
    pending.pop_back();
    if (!node.linked) {
      continue;
    }

    if (std::ranges::any_of(node.inputs, must_wait)) {
      waiting.insert(&node);
    } else if (has_function(node)) {
      const std::vector<ir::Node*> chosen = choose_pack_or_function(planning, node);
      require_schemas(planning, chosen);
      pending.insert(pending.end(), chosen.rbegin(), chosen.rend());
    } else if (!is_control_flow(node.op.domain, node.op.type)) {
      const Status status = capture([&] { analyse_operator(planning, node); });
      if (status.code() == StatusCode::kNotImplemented && node.schema != nullptr &&
          can_wait_for_sizes(planning, node)) {
        waiting.insert(&node);
      } else if (!status.ok()) {
        refuse_node(node, status);
      }
    } else {
      const std::vector<ir::Node*> branch = with_context(
          [&] { return node.describe(); }, [&] { return analyse_or_inline(planning, node); });
      pending.insert(pending.end(), branch.rbegin(), branch.rend());
    }
  }
  graph.sort();

  std::vector<ir::Node*> rest = graph.nodes();
  std::erase_if(rest, [&](const ir::Node* node) { return !waiting.contains(node); });
  if (!rest.empty()) {
    defer(planning, rest);
  }
}

}  // namespace mini_infer
