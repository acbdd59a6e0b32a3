// The graph, as shape rules, creators and rewrites read it. A Node or a Value is a handle that is
// valid until the current callback returns, and false where there is none.
#pragma once

#include "mini_infer/sdk/dim.h"
#include "mini_infer/sdk/fields.h"

namespace mini_infer::sdk {

class Node;

// An edge of the graph: an input, a constant or a node's output.
class Value {
 public:
  Value() = default;
  explicit Value(const mi_value* value) : value_(value) {}

  explicit operator bool() const { return value_ != nullptr; }
  friend bool operator==(Value a, Value b) { return a.value_ == b.value_; }
  friend bool operator!=(Value a, Value b) { return a.value_ != b.value_; }
  const mi_value* raw() const { return value_; }

  std::string_view name() const { return info().name; }
  DataType dtype() const { return static_cast<DataType>(info().dtype); }
  int rank() const { return info().rank; }
  Dim dim(int axis) const { return Dim(info().dims[normalize_axis(axis, rank())]); }
  Shape shape() const { return {info().dims, info().dims + rank()}; }

  bool is_constant() const { return value_ != nullptr && (info().flags & MI_VALUE_CONSTANT) != 0; }
  bool is_graph_output() const { return (info().flags & MI_VALUE_GRAPH_OUTPUT) != 0; }

  // A constant's contents.
  Tensor constant() const {
    require(is_constant(), "'", name(), "' must be a constant");
    const mi_tensor* tensor = nullptr;
    detail::check(detail::host->graph->constant(value_, &tensor));
    return Tensor(tensor);
  }

  // The elements of a small integer or bool tensor, if it is a constant or the shapes decide it.
  std::optional<std::vector<Dim>> elements() const {
    const mi_dim* first = info().elements;
    if (first == nullptr) {
      return std::nullopt;
    }
    return std::vector<Dim>(first, first + *product(shape()).number());
  }

  Node producer() const;
  std::vector<Node> consumers() const;

  // The node that reads this value, if nothing else does and it is no output of the graph.
  Node sole_consumer() const;

 private:
  mi_value_info info() const {
    require(value_ != nullptr, "an input or output that the node leaves out was used");
    mi_value_info info{};
    info.struct_size = sizeof(info);
    detail::host->graph->describe_value(value_, &info);
    return info;
  }

  const mi_value* value_ = nullptr;
};

// One use of an operator, with its inputs, outputs and fields.
class Node {
 public:
  Node() = default;
  explicit Node(const mi_node* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  friend bool operator==(Node a, Node b) { return a.node_ == b.node_; }
  friend bool operator!=(Node a, Node b) { return a.node_ != b.node_; }
  const mi_node* raw() const { return node_; }

  std::string_view name() const { return info().name; }
  std::string_view domain() const { return info().domain; }
  std::string_view op_type() const { return info().op_type; }
  int version() const { return info().version; }
  Precision precision() const { return static_cast<Precision>(info().precision); }

  // The inputs come first, then the outputs. Null for a tensor that is not quantised.
  const mi_quantization* quantization(int port) const {
    return detail::host->graph->quantization(checked(), port);
  }

  // False, too, where there is no node.
  bool is(std::string_view type, std::string_view in_domain = "") const {
    return node_ != nullptr && op_type() == type && domain() == in_domain;
  }

  int input_count() const { return info().input_count; }
  int output_count() const { return info().output_count; }
  Value input(int index) const { return Value(detail::host->graph->input(checked(), index)); }
  Value output(int index = 0) const { return Value(detail::host->graph->output(checked(), index)); }

  template <class Param>
  Param param() const {
    Param param{};
    Fields reader(checked());
    param.fields(reader);
    return param;
  }

 private:
  const mi_node* checked() const {
    require(node_ != nullptr, "a node that does not exist was used");
    return node_;
  }

  mi_node_info info() const {
    mi_node_info info{};
    info.struct_size = sizeof(info);
    detail::host->graph->describe_node(checked(), &info);
    return info;
  }

  const mi_node* node_ = nullptr;
};

inline Node Value::producer() const {
  return value_ != nullptr ? Node(info().producer) : Node();
}

inline std::vector<Node> Value::consumers() const {
  std::vector<Node> nodes(static_cast<size_t>(info().consumer_count));
  for (size_t i = 0; i < nodes.size(); ++i) {
    nodes[i] = Node(detail::host->graph->consumer(value_, static_cast<int32_t>(i)));
  }
  return nodes;
}

inline Node Value::sole_consumer() const {
  const bool sole = info().consumer_count == 1 && !is_graph_output();
  return sole ? Node(detail::host->graph->consumer(value_, 0)) : Node();
}

}  // namespace mini_infer::sdk
