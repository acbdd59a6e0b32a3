#include "host/importers/onnx_nodes.h"

#include <mini_infer_onnx.pb.h>

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "host/core/error.h"

namespace mini_infer {
namespace {

template <class Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

using Attributes = std::map<std::string, const onnx::AttributeProto*>;

// Functions that each call the next twice would otherwise fill the memory from a tiny file.
constexpr size_t kMostInlinedNodes = 500'000;
constexpr size_t kDeepestCall = 64;

std::string domain_of(const std::string& written) {
  return written == "ai.onnx" ? "" : written;
}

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

// The main graph, or one call of a function.
struct Scope {
  std::string prefix;  // Empty in the main graph, whose names are kept.
  std::map<std::string, int> versions;
  Attributes attributes;
  std::unordered_map<std::string, std::string> values;  // From the body's names to the graph's.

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
    add_nodes(model.graph().node(), main_);
  }

  std::vector<FlatNode> take() { return std::move(nodes_); }

 private:
  using FunctionKey = std::tuple<std::string, std::string, std::string>;

  void reserve_names(const onnx::GraphProto& graph) {
    for (const auto& input : graph.input()) {
      value_names_.reserve(input.name());
    }
    for (const auto& initializer : graph.initializer()) {
      value_names_.reserve(initializer.name());
    }
    for (const auto& initializer : graph.sparse_initializer()) {
      value_names_.reserve(initializer.values().name());
    }
    for (const auto& node : graph.node()) {
      node_names_.reserve(node.name());
      for (const std::string& output : node.output()) {
        value_names_.reserve(output);
      }
    }
  }

  std::vector<std::string> rename(const Repeated<std::string>& names, Scope& scope) {
    std::vector<std::string> renamed(names.begin(), names.end());
    for (std::string& name : renamed) {
      if (!scope.prefix.empty() && !name.empty()) {
        const auto [entry, is_new] = scope.values.try_emplace(name);
        if (is_new) {
          entry->second = value_names_.fresh(scope.prefix + name);
        }
        name = entry->second;
      }
    }
    return renamed;
  }

  // A reference to an attribute that the call leaves out leaves this one out too.
  static Attributes resolve(const onnx::NodeProto& proto, const Scope& scope) {
    Attributes attributes;
    for (const auto& attribute : proto.attribute()) {
      if (attribute.ref_attr_name().empty()) {
        attributes[attribute.name()] = &attribute;
      } else if (scope.attributes.contains(attribute.ref_attr_name())) {
        attributes[attribute.name()] = scope.attributes.at(attribute.ref_attr_name());
      }
    }
    return attributes;
  }

  void add_nodes(const Repeated<onnx::NodeProto>& protos, Scope& scope) {
    if (!calls_.empty() && (inlined_nodes_ += protos.size()) > kMostInlinedNodes) {
      refuse("its functions expand to more than {} nodes", kMostInlinedNodes);
    }

    for (int index = 0; index < protos.size(); ++index) {
      const onnx::NodeProto& proto = protos[index];
      FlatNode flat{.attributes = resolve(proto, scope)};
      flat.node.name =
          proto.name().empty()
              ? node_names_.fresh(fmt::format("{}{}_{}", scope.prefix, proto.op_type(), index))
              : scope.prefix + proto.name();
      flat.node.domain = domain_of(proto.domain());
      flat.node.op_type = proto.op_type();
      flat.node.inputs = rename(proto.input(), scope);
      flat.node.outputs = rename(proto.output(), scope);

      for (const auto& attribute : proto.attribute()) {
        add_nodes(attribute.g().node(), scope);
      }

      const auto function = functions_.find({flat.node.domain, proto.op_type(), proto.overload()});
      if (function != functions_.end()) {
        inline_call(flat, *function->second);
      } else {
        flat.node.version = version_of(flat.node, scope);
        nodes_.push_back(std::move(flat));
      }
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

  Scope scope_of(const FlatNode& call, const onnx::FunctionProto& function) const {
    const Node& node = call.node;
    if (node.inputs.size() > function.input_size() ||
        node.outputs.size() > function.output_size()) {
      refuse("node '{}' has {} inputs and {} outputs, but the function '{}' has {} and {}",
             node.name, node.inputs.size(), node.outputs.size(), function.name(),
             function.input_size(), function.output_size());
    }

    Scope scope{.prefix = node.name + "/", .versions = main_.versions};
    scope.import(function.opset_import());

    scope.attributes = call.attributes;
    for (const auto& fallback : function.attribute_proto()) {
      scope.attributes.emplace(fallback.name(), &fallback);
    }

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

  void inline_call(const FlatNode& call, const onnx::FunctionProto& function) {
    if (std::find(calls_.begin(), calls_.end(), &function) != calls_.end()) {
      refuse("the function '{}' is recursive, which ONNX forbids", function.name());
    }
    if (calls_.size() == kDeepestCall) {
      refuse("its functions call each other more than {} deep", kDeepestCall);
    }

    Scope scope = scope_of(call, function);
    calls_.push_back(&function);
    add_nodes(function.node(), scope);
    calls_.pop_back();
  }

  std::map<FunctionKey, const onnx::FunctionProto*> functions_;
  std::vector<const onnx::FunctionProto*> calls_;
  size_t inlined_nodes_ = 0;
  UniqueNames value_names_;
  UniqueNames node_names_;
  Scope main_;
  std::vector<FlatNode> nodes_;
};

}  // namespace

std::vector<FlatNode> flatten_nodes(const onnx::ModelProto& model) {
  return Flattener(model).take();
}

}  // namespace mini_infer
