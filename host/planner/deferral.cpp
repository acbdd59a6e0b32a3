#include "host/planner/deferral.h"

#include <set>
#include <unordered_map>

#include "host/planner/control.h"
#include "host/registry/inference.h"

namespace mini_infer {
namespace {

// Writes nodes back in the form in which a model has them.
class RestWriter {
 public:
  void add(const ir::Node& node) {
    Node& copy =
        graph.nodes.emplace_back(Node{node.name, node.op.domain, node.op.type, node.version});
    copy.bodies = node.bodies;
    for (const auto& [name, field] : node.fields) {
      copy.fields[name] = field->value();
    }

    for (ir::Value* input : node.inputs) {
      copy.inputs.push_back(input != nullptr ? read(*input) : "");
    }
    for (ir::Value* output : node.outputs) {
      copy.outputs.push_back(output != nullptr ? name(*output) : "");
      if (output != nullptr && output->is_graph_output()) {
        graph.outputs.push_back(copy.outputs.back());
        outputs.push_back(output);
      }
    }
  }

  Graph graph;
  Signature signature;
  std::vector<ir::Value*> inputs;
  std::vector<ir::Value*> outputs;

 private:
  // Two inlined branches may have used the same name.
  const std::string& name(const ir::Value& value) {
    std::string unique = value.name;
    while (unique.empty() || !taken_.insert(unique).second) {
      unique += '\'';
    }
    return names_[&value] = unique;
  }

  std::string read(ir::Value& value) {
    if (const auto known = names_.find(&value); known != names_.end()) {
      return known->second;
    }

    const std::string& unique = name(value);
    if (value.constant) {
      graph.constants[unique] = *value.constant;
    } else {
      graph.inputs.push_back({unique});
      signature.push_back(writer_.describe(value));
      inputs.push_back(&value);
    }
    return unique;
  }

  SignatureWriter writer_;
  std::unordered_map<const ir::Value*, std::string> names_;
  std::set<std::string> taken_;
};

}  // namespace

bool can_wait_for_sizes(const Planning& planning, const ir::Node& node) {
  ir::Graph scratch;
  ir::Node sized = node;
  bool has_open_size = false;
  bool computes_open_size = false;

  for (ir::Value*& input : sized.inputs) {
    if (input != nullptr && !std::ranges::all_of(input->dims, is_number)) {
      has_open_size = true;
      computes_open_size = computes_open_size || input->producer != nullptr;

      ir::Value& stand_in = scratch.add_value(input->name);
      stand_in.dtype = input->dtype;
      for (const Dim dim : input->dims) {
        stand_in.dims.push_back(is_number(dim) ? dim : number(1));
      }
      input = &stand_in;
    }
  }
  for (ir::Value*& output : sized.outputs) {
    output = output != nullptr ? &scratch.add_value(output->name) : nullptr;
  }

  // A body that needs the sizes of its own inputs fails, and the run plans it for those instead.
  if (planning.platform->depth == 0 ? !has_open_size : !computes_open_size) {
    return false;
  }
  const auto guards = capture([&] { return infer(sized, *node.schema, *scratch.dims); });
  return guards.status().code() != StatusCode::kNotImplemented;
}

void defer(const Planning& planning, const std::vector<ir::Node*>& nodes) {
  ir::Graph& graph = planning.graph;
  RestWriter writer;
  ir::Node& rest = graph.add_node();
  for (const ir::Node* node : nodes) {
    writer.add(*node);
    rest.sources.push_back(node->name);
  }

  rest.name = nodes.front()->name;
  rest.op = {"", "and all that follows it"};
  rest.order = graph.nodes().back()->order + 1;
  rest.inputs = writer.inputs;
  rest.outputs = writer.outputs;
  rest.control = std::make_shared<Control>(
      Control{.bodies = {std::make_shared<Body>(*planning.platform, std::move(writer.graph),
                                                std::move(writer.signature))}});

  graph.link(rest);
  for (ir::Value* output : rest.outputs) {
    output->producer = &rest;
    output->dims.clear();
    output->boxed_type.emplace();
  }
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->linked) {
      graph.remove(**node);
    }
  }
}

}  // namespace mini_infer
