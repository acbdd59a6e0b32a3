#include "host/graph/ownership.h"

namespace mini_infer {

void own_default_values(std::vector<TensorInfo>& inputs) {
  for (TensorInfo& input : inputs) {
    if (input.default_value) {
      own(*input.default_value);
    }
  }
}

void own_constants(Graph& graph) {
  for (auto& [name, constant] : graph.constants) {
    own(constant);
  }
  own_default_values(graph.inputs);
  for (Node& node : graph.nodes) {
    for (auto& [role, body] : node.bodies) {
      auto copy = std::make_shared<Graph>(*body);
      own_constants(*copy);
      body = std::move(copy);
    }
  }
}

}  // namespace mini_infer
