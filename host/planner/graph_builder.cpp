#include "host/planner/graph_builder.h"

#include <fnmatch.h>

#include <unordered_map>

#include "host/core/error.h"
#include "host/core/text.h"

namespace mini_infer {
namespace {

class GraphBuilder {
 public:
  GraphBuilder(const Graph& model, const EngineConfig& config) : model_(model), config_(config) {}

  ir::Graph build() && {
    for (const TensorInfo& input : model_.inputs) {
      with_context([&] { return fmt::format("the input '{}'", input.name); },
                   [&] { add_input(input); });
    }
    check_dim_settings();

    // Every output exists before any input is looked up, so the nodes may come in any order.
    std::vector<ir::Node*> nodes;
    nodes.reserve(model_.nodes.size());
    for (const Node& node : model_.nodes) {
      nodes.push_back(&add_node(node));
    }
    for (size_t index = 0; index < nodes.size(); ++index) {
      connect(*nodes[index], model_.nodes[index].inputs);
    }
    for (const NodeOverride& setting : config_.nodes) {
      apply_override(setting, nodes);
    }

    for (const std::string& name : model_.outputs) {
      ir::Value& value = find(name, "the graph's outputs");
      ++value.graph_output_count;
      graph_.outputs.push_back({name, &value});
    }

    graph_.sort();
    for (ir::Node* node : nodes) {
      if (node->linked && ir::Graph::is_unused(*node)) {
        graph_.remove(*node);
      }
    }
    return std::move(graph_);
  }

 private:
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
    ir::Value& value = define(input.name);
    value.dtype = input.dtype;

    graph_.inputs.push_back(&value);

    if (input.kind != ValueKind::kTensor || !input.has_rank) {
      value.boxing = {input.kind,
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
        value.dims.push_back(symbol(fmt::format("{}[{}]", input.name, value.dims.size())));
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

  void check_dim_settings() const {
    for (const auto& [name, range] : config_.dims) {
      if (!symbols_.contains(name)) {
        const std::string known = join(symbols_, ", ", [](auto& each) { return each.first; });
        refuse("dims: no input has a dim named '{}' (the model has {})", name,
               known.empty() ? "only fixed sizes" : known);
      }
      if (std::min(range.opt, range.max) < 0 || std::max(range.opt, range.max) > kMaxSymbolValue) {
        refuse("dims: the sizes of '{}' must be from 1 to {}", name, kMaxSymbolValue);
      }
    }
  }

  ir::Node& add_node(const Node& source) {
    ir::Node& node = graph_.add_node();
    node.name = source.name;
    node.op = {source.domain, source.op_type};
    node.version = source.version;
    node.precision = config_.precision;
    node.sources = {source.name};
    node.order = node.id;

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

  static void apply_override(const NodeOverride& setting, const std::vector<ir::Node*>& nodes) {
    bool matched = false;
    for (ir::Node* node : nodes) {
      if (node->name == setting.pattern ||
          fnmatch(setting.pattern.c_str(), node->name.c_str(), 0) == 0) {
        matched = true;
        node->precision = setting.precision.value_or(node->precision);
        node->pinned_pack = setting.pack.empty() ? node->pinned_pack : setting.pack;
      }
    }
    if (!matched) {
      log(LogLevel::kWarning, fmt::format("nodes: no node's name matches '{}'", setting.pattern));
    }
  }

  const Graph& model_;
  const EngineConfig& config_;
  ir::Graph graph_;
  std::unordered_map<std::string, ir::Value*> values_;
  std::map<std::string, Dim> symbols_;
};

}  // namespace

ir::Graph build_graph(const Graph& model, const EngineConfig& config) {
  return GraphBuilder(model, config).build();
}

}  // namespace mini_infer
