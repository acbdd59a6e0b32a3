// The graph that the planner works on, and that packs read through the ABI's handles.
#pragma once

#include <deque>
#include <list>

#include "host/core/type_set.h"
#include "host/graph/field.h"
#include "host/graph/guard.h"
#include "host/graph/quantization.h"

struct mi_node {};
struct mi_value {};

namespace mini_infer {

struct Control;
struct Schema;

struct OperatorName {
  std::string domain;
  std::string type;

  // "Name" or "domain::Name".
  std::string to_string() const { return domain.empty() ? type : domain + "::" + type; }

  auto operator<=>(const OperatorName&) const = default;
};

extern const mi_graph_api kGraphApi;

namespace ir {

struct Node;

// A value without dims of its own, which a run keeps in a box rather than in the arena: a sequence,
// an optional, or a tensor whose rank is late.
struct BoxedType {
  ValueKind kind = ValueKind::kTensor;
  int rank = MI_LATE_RANK;  // Of a container's items.

  bool is_container() const { return kind != ValueKind::kTensor; }
  bool operator==(const BoxedType&) const = default;
};

// One input of one node.
struct Use {
  Node* node;
  int port;
};

struct Value : mi_value {
  int id = 0;
  std::string name;
  DataType dtype = DataType::kUndefined;
  std::vector<Dim> dims;
  std::optional<BoxedType> boxed_type;

  // At most one of `producer` and `constant` is set; with neither, and no elements, it is an input.
  Node* producer = nullptr;
  std::optional<Constant> constant;
  std::optional<std::vector<Dim>> elements;

  std::vector<Use> uses;           // In no particular order.
  std::vector<int> graph_outputs;  // Its places among them.

  bool is_graph_output() const { return !graph_outputs.empty(); }
  size_t use_count() const { return uses.size() + graph_outputs.size(); }
  bool is_container() const { return boxed_type && boxed_type->is_container(); }
  bool has_late_rank() const { return boxed_type && !boxed_type->is_container(); }

  // Sets the type, the dims and, for a small integer tensor, the elements too.
  void become_constant(Constant contents);

  // A constant's tensor, which stays loaded until unload().
  const Tensor& contents() const;
  const mi_tensor* contents_view() const;
  void unload() const { loaded_ = Tensor(); }

 private:
  mutable Tensor loaded_;
  mutable TensorView loaded_view_;
};

struct Node : mi_node {
  int id = 0;
  std::string name;
  OperatorName op;
  int version = 1;
  std::vector<Value*> inputs;  // Null where one is left out.
  std::vector<Value*> outputs;
  FieldMap fields;
  Quantizations quantizations;

  // Of If, Loop and Scan: closed bodies, until analysis has made a Control of them.
  std::map<std::string, std::shared_ptr<const mini_infer::Graph>> bodies;
  std::shared_ptr<const Control> control;

  Precision precision = Precision::kFp32;
  std::string pinned_pack;
  std::list<std::string> sources;  // The names of the model's nodes that it stands for.

  // Set by inference.
  const Schema* schema = nullptr;
  bool keeps_range = false;
  std::vector<Dim> late_dims;
  std::vector<int> needed_contents;
  std::vector<Dim> operations;  // Factors; none where the schema does not say.

  // Greater than that of every node that it depends on.
  int64_t order = 0;
  bool linked = false;

  // Each input's place in its value's uses, so that leaving a long list takes no search.
  std::vector<size_t> use_places;

  Dim add_late_dim(DimPool& dims);
  bool decides_sizes() const { return !late_dims.empty(); }
  bool has_containers() const;
  bool has_boxes() const;

  // Those of its inputs, outputs and fields.
  TypeSet opt_in_types() const;

  // Whether it can be prepared only when its inputs exist. A scalar has no late dims, but a rule
  // that has not seen the contents it needs has not checked them either.
  bool is_late() const {
    return control || decides_sizes() || !needed_contents.empty() || has_boxes();
  }

  // "node 'stem' (Conv)"
  std::string describe() const;

  // Each neighbour of a node with thousands of ports asks for them. A copy may get other ports, so
  // it starts without.
  struct KnownTypes {
    std::optional<TypeSet> types;

    KnownTypes() = default;
    KnownTypes(const KnownTypes& /*other*/) {}

    KnownTypes& operator=(
        const KnownTypes& /*other*/) {  // NOLINT(bugprone-unhandled-self-assignment)
      types.reset();
      return *this;
    }
  };

  mutable KnownTypes known_types;
};

inline const Node& from_handle(const mi_node* node) {
  return *static_cast<const Node*>(node);
}

inline const Value& from_handle(const mi_value* value) {
  return *static_cast<const Value*>(value);
}

// Owns nodes and values, whose addresses never change. A node counts only while it is linked.
class Graph {
 public:
  struct Output {
    std::string name;
    Value* value;
  };

  std::shared_ptr<DimPool> dims = std::make_shared<DimPool>();
  std::vector<Guard> guards;
  std::vector<Value*> inputs;
  std::vector<Output> outputs;

  Value& add_value(std::string name);
  Node& add_node();
  Node& add_copy(const Node& original);  // It is not linked.
  void add_output(std::string name, Value& value);

  size_t value_count() const { return values_.size(); }
  size_t node_count() const { return nodes_.size(); }

  // The linked nodes, each after those that it depends on.
  std::vector<Node*> nodes();

  // Makes the node a consumer of its inputs.
  void link(Node& node);

  // Unlinks the node, and whatever nothing reads after that.
  void remove(Node& node);

  // Whether it can go: nothing reads its outputs, and no size waits for it.
  static bool is_unused(const Node& node);

  // For a linked node. It removes no producer that is then unused.
  void set_inputs(Node& node, std::vector<Value*> values);

  void replace_uses(Value& value, Value& replacement);

  // Sets every node's order anew.
  void sort();

 private:
  std::deque<Value> values_;
  std::deque<Node> nodes_;
};

// Each node after those among them that it depends on, moving as few as it can. Fails on a cycle.
std::vector<Node*> in_dependency_order(const std::vector<Node*>& nodes);

}  // namespace ir

// Counts an axis from the start. Fails if it is outside the rank.
int checked_axis(int axis, size_t rank);

// A host tensor of integers or bools with these elements.
Tensor tensor_of_elements(DataType dtype, const Shape& shape, const std::vector<int64_t>& elements);

}  // namespace mini_infer
