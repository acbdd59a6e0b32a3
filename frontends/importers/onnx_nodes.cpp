#include "frontends/importers/onnx_nodes.h"

#include <mini_infer_onnx.pb.h>

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "host/core/error.h"
#include "host/core/limits.h"
#include "host/graph/field.h"

namespace mini_infer {
namespace {

template <class Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

class UniqueNames {
 public:
  void reserve(const std::string& name) { taken_.insert(name); }

  std::string fresh(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_.insert(name).second) {
      name = fmt::format("{}_{}", wanted, ++suffix_);
    }
    return name;
  }

 private:
  std::unordered_set<std::string> taken_;
  size_t suffix_ = 0;
};

// The values that a graph defines without a node.
std::vector<std::string> given_names(const onnx::GraphProto& graph) {
  std::vector<std::string> names;
  for (const auto& input : graph.input()) {
    names.push_back(input.name());
  }
  for (const auto& initializer : graph.initializer()) {
    names.push_back(initializer.name());
  }
  for (const auto& initializer : graph.sparse_initializer()) {
    names.push_back(initializer.values().name());
  }
  return names;
}

struct Scope;

// A graph in an attribute reads the names of the place where it was written.
struct ScopedAttribute {
  const onnx::AttributeProto* proto = nullptr;
  const Scope* scope = nullptr;
};

using Attributes = std::map<std::string, ScopedAttribute>;

// The main graph, one call of a function, or a subgraph of either.
struct Scope {
  std::string prefix;  // Empty outside functions, where names are kept.
  std::map<std::string, int> versions;
  Attributes attributes;
  const Scope* outer = nullptr;                         // Of a subgraph.
  std::unordered_map<std::string, std::string> values;  // From the body's names to the graph's.
  std::optional<size_t> call;                           // Among the graph's calls.

  std::string rename(const std::string& name) const {
    if (prefix.empty() || name.empty()) {
      return name;
    }
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end()) {
        return found->second;
      }
    }
    refuse("the function called by node '{}' reads '{}', which it does not define",
           prefix.substr(0, prefix.size() - 1), name);
  }

  std::vector<std::string> rename(const Repeated<std::string>& names) const {
    std::vector<std::string> renamed;
    for (const std::string& name : names) {
      renamed.push_back(rename(name));
    }
    return renamed;
  }

  void import(const Repeated<onnx::OperatorSetIdProto>& opsets) {
    for (const auto& opset : opsets) {
      versions[domain_of(opset.domain())] =
          static_cast<int>(std::clamp<int64_t>(opset.version(), 0, INT32_MAX));
    }
  }
};

class Flattener {
 public:
  explicit Flattener(const onnx::ModelProto& model) {
    for (const auto& function : model.functions()) {
      const FunctionKey key{domain_of(function.domain()), function.name(), function.overload()};
      if (!functions_.emplace(key, &function).second) {
        refuse("defines the function '{}' twice", function.name());
      }
    }
    reserve_names(model.graph());

    main_.import(model.opset_import());
  }

  FlatGraph flatten_main(const onnx::GraphProto& proto) { return flatten_graph(proto, main_); }

 private:
  using FunctionKey = std::tuple<std::string, std::string, std::string>;

  void reserve_names(const onnx::GraphProto& graph) {
    for (const std::string& name : given_names(graph)) {
      value_names_.reserve(name);
    }
    for (const auto& node : graph.node()) {
      node_names_.reserve(node.name());
      for (const std::string& output : node.output()) {
        value_names_.reserve(output);
      }
      for (const auto& attribute : node.attribute()) {
        reserve_names(attribute.g());
      }
    }
  }

  void define(const std::string& name, Scope& scope) {
    if (!scope.prefix.empty() && !scope.values.contains(name)) {
      scope.values[name] = value_names_.fresh(scope.prefix + name);
    }
  }

  FlatGraph flatten_graph(const onnx::GraphProto& proto, const Scope& outer) {
    Scope scope{outer.prefix, outer.versions, outer.attributes, &outer};
    FlatGraph graph{.proto = &proto};

    for (const std::string& name : given_names(proto)) {
      define(name, scope);
    }
    graph.renamed.insert(scope.values.begin(), scope.values.end());

    add_nodes(proto.node(), scope, graph);
    for (const auto& output : proto.output()) {
      graph.renamed[output.name()] = scope.rename(output.name());
    }
    return graph;
  }

  // A reference to an attribute that the call leaves out leaves this one out too.
  static Attributes resolve(const onnx::NodeProto& proto, const Scope& scope) {
    Attributes attributes;
    for (const auto& attribute : proto.attribute()) {
      if (attribute.ref_attr_name().empty()) {
        attributes[attribute.name()] = {&attribute, &scope};
      } else if (scope.attributes.contains(attribute.ref_attr_name())) {
        attributes[attribute.name()] = scope.attributes.at(attribute.ref_attr_name());
      }
    }
    return attributes;
  }

  void add_nodes(const Repeated<onnx::NodeProto>& protos, Scope& scope, FlatGraph& graph) {
    node_count_ += protos.size();
    if (node_count_ > limits::kNodes) {
      refuse("has more than {} nodes, with its functions written out", limits::kNodes);
    }
    if (++depth_ > limits::kScopeDepth) {
      refuse("its functions and subgraphs nest more than {} deep", limits::kScopeDepth);
    }

    for (const onnx::NodeProto& proto : protos) {
      for (const std::string& output : proto.output()) {
        define(output, scope);
      }
    }
    for (int index = 0; index < protos.size(); ++index) {
      add_node(protos[index], index, scope, graph);
    }
    --depth_;
  }

  void add_node(const onnx::NodeProto& proto, int index, const Scope& scope, FlatGraph& graph) {
    Node node{
        .name = proto.name().empty() ? node_names_.fresh(fmt::format("{}{}_{}", scope.prefix,
                                                                     proto.op_type(), index))
                                     : scope.prefix + proto.name(),
        .domain = domain_of(proto.domain()),
        .op_type = proto.op_type(),
        .inputs = scope.rename(proto.input()),
        .outputs = scope.rename(proto.output()),
        .caller = scope.call,
    };
    const Attributes attributes = resolve(proto, scope);
    if (!calls_.empty()) {
      count_inlined(node, attributes);
    }

    const auto function = functions_.find({node.domain, node.op_type, proto.overload()});
    if (function != functions_.end()) {
      inline_call(node, attributes, *function->second, scope, graph);
      return;
    }

    node.version = version_of(node, scope);
    FlatNode flat{std::move(node)};
    for (const auto& [name, attribute] : attributes) {
      // A pack's own operator may have an attribute of such a name, which only its schema can tell.
      if (is_tool_note(name) && (flat.node.domain.empty() || attribute.proto->has_g())) {
        continue;
      }
      if (attribute.proto->has_g()) {
        flat.bodies[name] =
            std::make_shared<FlatGraph>(flatten_graph(attribute.proto->g(), *attribute.scope));
      } else {
        flat.attributes[name] = attribute.proto;
      }
    }
    graph.nodes.push_back(std::move(flat));
  }

  void count_inlined(const Node& node, const Attributes& attributes) {
    inlined_bytes_ += node.name.size() + node.domain.size() + node.op_type.size();
    for (const auto* names : {&node.inputs, &node.outputs}) {
      for (const std::string& name : *names) {
        inlined_bytes_ += sizeof(std::string) + name.size();
      }
    }
    for (const auto& [name, attribute] : attributes) {
      inlined_bytes_ += name.size() + attribute.proto->ByteSizeLong();
    }

    if (inlined_bytes_ > limits::kInlinedBytes) {
      refuse("its functions take more than {} bytes when written out", limits::kInlinedBytes);
    }
  }

  static int version_of(const Node& node, const Scope& scope) {
    const auto version = scope.versions.find(node.domain);
    if (version == scope.versions.end()) {
      refuse("node '{}' ({}) is of the domain '{}', for which the model imports no opset",
             node.name, node.op_type, node.domain.empty() ? "ai.onnx" : node.domain);
    }
    return version->second;
  }

  Scope scope_of(const Node& node, const onnx::FunctionProto& function) const {
    if (node.inputs.size() > function.input_size() ||
        node.outputs.size() > function.output_size()) {
      refuse("node '{}' has {} inputs and {} outputs, but the function '{}' has {} and {}",
             node.name, node.inputs.size(), node.outputs.size(), function.name(),
             function.input_size(), function.output_size());
    }

    Scope scope{.prefix = node.name + "/", .versions = main_.versions};
    scope.import(function.opset_import());

    for (int index = 0; index < function.input_size(); ++index) {
      scope.values[function.input(index)] = index < node.inputs.size() ? node.inputs[index] : "";
    }
    for (int index = 0; index < node.outputs.size(); ++index) {
      const std::string& output = node.outputs[index];
      if (!output.empty() && !scope.values.emplace(function.output(index), output).second) {
        fail(StatusCode::kNotImplemented,
             "the function '{}' returns '{}' without a node of its own, which is not implemented",
             function.name(), function.output(index));
      }
    }
    return scope;
  }

  void inline_call(const Node& call, const Attributes& attributes,
                   const onnx::FunctionProto& function, const Scope& outer, FlatGraph& graph) {
    if (std::find(calls_.begin(), calls_.end(), &function) != calls_.end()) {
      refuse("the function '{}' is recursive, which ONNX forbids", function.name());
    }

    Scope scope = scope_of(call, function);
    scope.attributes = attributes;
    for (const auto& fallback : function.attribute_proto()) {
      if (scope.attributes.emplace(fallback.name(), ScopedAttribute{&fallback, &scope}).second) {
        count_inlined({}, {{fallback.name(), {&fallback}}});
      }
    }

    // An overload is no operator's portable form, since a schema cannot tell it from its fellows.
    scope.call = outer.call;
    if (function.overload().empty() && outer.versions.contains(call.domain)) {
      scope.call = graph.calls.size();
      FlatNode& listed = graph.calls.emplace_back(FlatNode{call});
      listed.node.version = version_of(call, outer);
      for (const auto& [name, attribute] : scope.attributes) {
        listed.attributes[name] = attribute.proto;
      }
    }

    calls_.push_back(&function);
    add_nodes(function.node(), scope, graph);
    calls_.pop_back();
  }

  std::map<FunctionKey, const onnx::FunctionProto*> functions_;
  std::vector<const onnx::FunctionProto*> calls_;
  size_t node_count_ = 0;
  size_t inlined_bytes_ = 0;
  int depth_ = 0;
  UniqueNames value_names_;
  UniqueNames node_names_;
  Scope main_;
};

}  // namespace

FlatGraph flatten(const onnx::ModelProto& model) {
  return Flattener(model).flatten_main(model.graph());
}

}  // namespace mini_infer
