#include "host/registry/function_calls.h"

#include "host/core/error.h"
#include "host/core/limits.h"

namespace mini_infer {
namespace {

bool is_for_a_pack(const Node& call, const Graph& graph, const Registry& registry) {
  const OperatorName op{call.domain, call.op_type};
  const auto is_constant = [&](const std::string& name) { return graph.constants.contains(name); };

  return registry.find_schema(op, call.version) != nullptr &&
         registry.implements(op, call.version) && std::ranges::none_of(call.outputs, is_constant);
}

bool has_calls_for_packs(const Graph& graph, const Registry& registry) {
  const auto in_bodies = [&](const Node& node) {
    return std::ranges::any_of(
        node.bodies, [&](const auto& body) { return has_calls_for_packs(*body.second, registry); });
  };
  const auto is_taken = [&](const Node& call) { return is_for_a_pack(call, graph, registry); };

  return std::ranges::any_of(graph.calls, is_taken) || std::ranges::any_of(graph.nodes, in_bodies);
}

// Moves nodes into the bodies of their calls. A call stands where the first of its nodes stood.
class CallGatherer {
 public:
  CallGatherer(const Graph& model, const Registry& registry)
      : model_(model), registry_(registry), result_(model) {
    result_.nodes.clear();
    result_.calls.clear();
  }

  Graph gather() && {
    // A call's caller comes before it, so its home is known by then.
    for (const Node& call : model_.calls) {
      const std::optional<size_t> outer = owner_of(call);
      owners_.push_back(is_for_a_pack(call, model_, registry_) ? owners_.size() : outer);
    }

    for (Node node : model_.nodes) {
      for (auto& [role, body] : node.bodies) {
        if (std::optional<Graph> changed = with_calls_for_packs(*body, registry_)) {
          body = std::make_shared<Graph>(std::move(*changed));
        }
      }
      add(std::move(node));
    }
    return std::move(result_);
  }

 private:
  // The innermost call around the node that a pack has.
  std::optional<size_t> owner_of(const Node& node) const {
    if (node.caller && *node.caller >= owners_.size()) {
      refuse("node '{}' belongs to a call that its graph does not list before it", node.name);
    }
    return node.caller ? owners_[*node.caller] : std::nullopt;
  }

  void add(Node node) {
    const std::optional<size_t> owner = owner_of(node);
    node.caller.reset();
    (owner ? body_of(*owner) : result_).nodes.push_back(std::move(node));
  }

  Graph& body_of(size_t place) {
    std::shared_ptr<Graph>& body = bodies_[place];
    if (!body) {
      if (++depth_ > limits::kScopeDepth) {
        refuse("the model's functions nest more than {} deep", limits::kScopeDepth);
      }
      Node call = model_.calls[place];
      body = std::make_shared<Graph>(Graph{.outputs = call.outputs});
      call.bodies[kFunctionBody] = body;
      add(std::move(call));
      --depth_;
    }
    return *body;
  }

  const Graph& model_;
  const Registry& registry_;
  Graph result_;
  std::vector<std::optional<size_t>> owners_;  // Of each call's own nodes.
  std::map<size_t, std::shared_ptr<Graph>> bodies_;
  int depth_ = 0;
};

}  // namespace

std::optional<Graph> with_calls_for_packs(const Graph& model, const Registry& registry) {
  if (!has_calls_for_packs(model, registry)) {
    return std::nullopt;
  }
  return CallGatherer(model, registry).gather();
}

void for_each_needed_node(const Graph& graph, const std::function<void(const Node&)>& visit) {
  for (const Node& node : graph.nodes) {
    visit(node);
    for (const auto& [role, body] : node.bodies) {
      if (role != kFunctionBody) {
        for_each_needed_node(*body, visit);
      }
    }
  }
}

}  // namespace mini_infer
