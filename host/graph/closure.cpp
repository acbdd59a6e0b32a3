#include "host/graph/closure.h"

#include <set>

namespace mini_infer {
namespace {

std::set<std::string> outer_names(const Graph& body) {
  std::set<std::string> names(body.outputs.begin(), body.outputs.end());
  for (const Node& node : body.nodes) {
    names.insert(node.inputs.begin(), node.inputs.end());
    for (const auto& [role, inner] : node.bodies) {
      names.merge(outer_names(*inner));
    }
  }

  names.erase("");
  for (const TensorInfo& input : body.inputs) {
    names.erase(input.name);
  }
  for (const auto& [name, constant] : body.constants) {
    names.erase(name);
  }
  for (const Node& node : body.nodes) {
    for (const std::string& name : node.outputs) {
      names.erase(name);
    }
  }
  return names;
}

}  // namespace

Node close_bodies(Node node) {
  std::map<std::string, std::set<std::string>> read_by;
  std::set<std::string> captures;
  for (const auto& [role, body] : node.bodies) {
    read_by[role] = outer_names(*body);
    captures.insert(read_by[role].begin(), read_by[role].end());
  }

  for (auto& [role, body] : node.bodies) {
    auto closed = std::make_shared<Graph>(*body);
    for (const std::string& name : captures) {
      // One branch may define for itself a name that the other takes from outside.
      closed->inputs.push_back({read_by[role].contains(name) ? name : ""});
    }
    body = std::move(closed);
  }

  node.inputs.insert(node.inputs.end(), captures.begin(), captures.end());
  node.fields.try_emplace(kCaptureCount, static_cast<int64_t>(captures.size()));
  return node;
}

bool is_control_flow(std::string_view domain, std::string_view op_type) {
  return domain.empty() && (op_type == "If" || op_type == "Loop" || op_type == "Scan");
}

void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit) {
  for (const Node& node : graph.nodes) {
    visit(node);
    for (const auto& [role, body] : node.bodies) {
      for_each_node(*body, visit);
    }
  }
}

}  // namespace mini_infer
