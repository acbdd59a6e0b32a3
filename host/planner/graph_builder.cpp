#include "host/planner/graph_builder.h"

#include <fnmatch.h>

#include <set>
#include <unordered_map>

#include "host/core/error.h"
#include "host/core/text.h"
#include "host/graph/closure.h"

namespace mini_infer {
namespace {

std::string symbol_name(const TensorInfo& input, size_t axis) {
  const auto& name = std::get<std::string>(input.shape[axis]);
  return name.empty() ? fmt::format("{}[{}]", input.name, axis) : name;
}

bool matches(const NodeOverride& setting, const std::string& name) {
  return name == setting.pattern || fnmatch(setting.pattern.c_str(), name.c_str(), 0) == 0;
}

void check_dim_settings(const Graph& model, const EngineConfig& config) {
  std::set<std::string> names;
  for (const TensorInfo& input : model.inputs) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (std::holds_alternative<std::string>(input.shape[axis])) {
        names.insert(symbol_name(input, axis));
      }
    }
  }

  for (const auto& [name, range] : config.dims) {
    if (!names.contains(name)) {
      refuse("dims: no input has a dim named '{}' (the model has {})", name,
             names.empty() ? "only fixed sizes" : join(names));
    }
    if (std::min(range.opt, range.max) < 0 || std::max(range.opt, range.max) > limits::kOpenSize) {
      refuse("dims: the sizes of '{}' must be from 1 to {}", name, limits::kOpenSize);
    }
  }
}

class GraphBuilder {
 public:
  GraphBuilder(const Graph& model, const EngineConfig& config, ir::Graph& graph)
      : model_(model), config_(config), graph_(graph) {}

  void build() {
    for (const TensorInfo& input : model_.inputs) {
      with_context([&] { return fmt::format("the input '{}'", input.name); },
                   [&] { add_input(input); });
    }
    add_nodes(0);

    for (const std::string& name : model_.outputs) {
      graph_.add_output(name, find(name, "the graph's outputs"));
    }
    graph_.sort();
    remove_unused();
  }

  std::vector<ir::Node*> build_in_place_of(ir::Node& replaced,
                                           std::span<ir::Value* const> arguments) {
    for (size_t index = 0; index < arguments.size(); ++index) {
      values_[model_.inputs[index].name] = arguments[index];
    }
    add_nodes(replaced.order);

    for (size_t index = 0; index < replaced.outputs.size(); ++index) {
      if (ir::Value* output = replaced.outputs[index]) {
        graph_.replace_uses(*output, find(model_.outputs[index], "the branch's outputs"));
      }
    }
    graph_.remove(replaced);

    std::vector<ir::Node*> sorted = ir::in_dependency_order(nodes_);
    remove_unused();
    return sorted;
  }

 private:
  // Every output exists before any input is looked up, so the nodes may come in any order.
  void add_nodes(int64_t order) {
    std::vector<std::vector<std::string>> inputs;
    for (const Node& source : model_.nodes) {
      const std::optional<Node> closed =
          source.bodies.empty() ? std::nullopt : std::optional(close_bodies(source));
      nodes_.push_back(&add_node(closed ? *closed : source));
      nodes_.back()->order = order;
      inputs.push_back(closed ? closed->inputs : source.inputs);
    }
    for (size_t index = 0; index < nodes_.size(); ++index) {
      connect(*nodes_[index], inputs[index]);
    }
  }

  void remove_unused() {
    for (ir::Node* node : nodes_) {
      if (node->linked && ir::Graph::is_unused(*node)) {
        graph_.remove(*node);
      }
    }
  }

  ir::Value& define(const std::string& name) {
    ir::Value& value = graph_.add_value(name);
    if (!values_.emplace(name, &value).second) {
      refuse("the graph defines the value '{}' twice", name);
    }
    return value;
  }

  ir::Value& find(const std::string& name, std::string_view reader) {
    if (const auto found = values_.find(name); found != values_.end()) {
      return *found->second;
    }

    const auto constant = model_.constants.find(name);
    if (constant == model_.constants.end()) {
      refuse("{}: nothing in the graph defines the value '{}'", reader, name);
    }
    ir::Value& value = define(name);
    with_context([&] { return fmt::format("the constant '{}'", name); },
                 [&] { value.become_constant(constant->second); });
    return value;
  }

  void add_input(const TensorInfo& input) {
    // A branch has no name for a captured value that only the other one reads.
    ir::Value& value = input.name.empty() ? graph_.add_value("") : define(input.name);
    value.dtype = input.dtype;

    graph_.inputs.push_back(&value);

    if (input.kind != ValueKind::kTensor || !input.has_rank) {
      value.boxed_type = {input.kind,
                          input.has_rank ? static_cast<int>(input.shape.size()) : MI_LATE_RANK};
      byte_size(input.dtype, {}).status().check();
      return;
    }

    Shape fixed_part;
    for (const Extent& extent : input.shape) {
      const auto* name = std::get_if<std::string>(&extent);
      fixed_part.push_back(name == nullptr ? std::get<int64_t>(extent) : 1);

      if (name == nullptr) {
        value.dims.push_back(number(fixed_part.back()));
      } else if (name->empty()) {
        value.dims.push_back(graph_.dims->add_symbol(symbol_name(input, value.dims.size())));
      } else {
        value.dims.push_back(symbol(*name));
      }
    }
    byte_size(input.dtype, fixed_part).status().check();
  }

  Dim symbol(const std::string& name) {
    const auto [entry, is_new] = symbols_.try_emplace(name);
    if (is_new) {
      entry->second = graph_.dims->add_symbol(name);
    }
    return entry->second;
  }

  ir::Node& add_node(const Node& source) {
    ir::Node& node = graph_.add_node();
    node.name = source.name;
    node.op = {source.domain, source.op_type};
    node.version = source.version;
    node.precision = config_.precision;
    node.sources = {source.name};
    node.bodies = source.bodies;

    for (const NodeOverride& setting : config_.nodes) {
      if (matches(setting, node.name)) {
        node.precision = setting.precision.value_or(node.precision);
        node.pinned_pack = setting.pack.empty() ? node.pinned_pack : setting.pack;
      }
    }
    for (const auto& [name, value] : source.fields) {
      set_field(node.fields, name, value);
    }
    for (const std::string& name : source.outputs) {
      if (model_.constants.contains(name)) {
        refuse("the graph defines the value '{}' twice", name);
      }
      node.outputs.push_back(name.empty() ? nullptr : &define(name));
      if (!name.empty()) {
        node.outputs.back()->producer = &node;
      }
    }
    return node;
  }

  void connect(ir::Node& node, const std::vector<std::string>& inputs) {
    const std::string reader = node.describe();
    for (const std::string& name : inputs) {
      node.inputs.push_back(name.empty() ? nullptr : &find(name, reader));
    }
    graph_.link(node);
  }

  const Graph& model_;
  const EngineConfig& config_;
  ir::Graph& graph_;
  std::vector<ir::Node*> nodes_;
  std::unordered_map<std::string, ir::Value*> values_;
  std::map<std::string, Dim> symbols_;
};

}  // namespace

void check_settings(const Graph& model, const EngineConfig& config) {
  check_dim_settings(model, config);

  for (const NodeOverride& setting : config.nodes) {
    bool matched = false;
    for_each_node(model,
                  [&](const Node& node) { matched = matched || matches(setting, node.name); });
    if (!matched) {
      log(LogLevel::kWarning, fmt::format("nodes: no node's name matches '{}'", setting.pattern));
    }
  }
}

ir::Graph build_graph(const Graph& model, const EngineConfig& config) {
  ir::Graph graph;
  GraphBuilder(model, config, graph).build();
  return graph;
}

std::vector<ir::Node*> inline_graph(const Graph& body, const EngineConfig& config,
                                    std::span<ir::Value* const> arguments, ir::Node& replaced,
                                    ir::Graph& graph) {
  return GraphBuilder(body, config, graph).build_in_place_of(replaced, arguments);
}

}  // namespace mini_infer
