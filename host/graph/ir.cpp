#include "host/graph/ir.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "host/core/elements.h"
#include "host/core/error.h"

namespace mini_infer {
namespace {

// A uint64 may not fit a dim.
using ElementTypes =
    sdk::TypeList<int64_t, int32_t, bool, int8_t, int16_t, uint8_t, uint16_t, uint32_t>;

// Leaves room for rewrites to put nodes between two others.
constexpr int64_t kOrderGap = int64_t{1} << 20;

bool any_port(const ir::Node& node, bool (*test)(const ir::Value&)) {
  const auto passes = [&](const ir::Value* value) { return value != nullptr && test(*value); };
  return std::any_of(node.inputs.begin(), node.inputs.end(), passes) ||
         std::any_of(node.outputs.begin(), node.outputs.end(), passes);
}

void add_use(ir::Node& node, int port) {
  std::vector<ir::Use>& uses = node.inputs[port]->uses;
  node.use_places[port] = uses.size();
  uses.push_back({&node, port});
}

// The last use fills the gap.
void remove_use(const ir::Node& node, int port) {
  std::vector<ir::Use>& uses = node.inputs[port]->uses;
  const size_t gap = node.use_places[port];
  uses[gap] = uses.back();
  uses[gap].node->use_places[uses[gap].port] = gap;
  uses.pop_back();
}

}  // namespace

int checked_axis(int axis, size_t rank) {
  const auto count = static_cast<int>(rank);
  if (axis < -count || axis >= count) {
    refuse("axis {} is outside a tensor of rank {}", axis, rank);
  }
  return axis < 0 ? axis + count : axis;
}

Tensor tensor_of_elements(DataType dtype, const Shape& shape,
                          const std::vector<int64_t>& elements) {
  Tensor tensor = Tensor::create(dtype, shape).value();
  sdk::AllTypes::visit(dtype, [&]<class T>(sdk::TypeTag<T>) {
    std::transform(elements.begin(), elements.end(), tensor.elements<T>().begin(),
                   [](int64_t element) { return static_cast<T>(element); });
  });
  return tensor;
}

namespace ir {

void Value::become_constant(Constant contents) {
  byte_size(contents.dtype, contents.shape).status().check();
  const size_t count = element_count(contents.shape);

  dtype = contents.dtype;
  dims.resize(contents.shape.size());
  std::transform(contents.shape.begin(), contents.shape.end(), dims.begin(), number);
  boxed_type.reset();
  producer = nullptr;
  constant = std::move(contents);
  elements.reset();
  unload();

  if (count <= MI_MAX_KNOWN_ELEMENTS) {
    ElementTypes::visit(dtype, [&]<class T>(sdk::TypeTag<T>) {
      elements.emplace();
      for (const T element : this->contents().elements<T>()) {
        elements->push_back(number(element));
      }
    });
  }
}

const Tensor& Value::contents() const {
  if (!loaded_) {
    loaded_ = constant.value().load().value();
    loaded_view_ = TensorView(loaded_);
  }
  return loaded_;
}

const mi_tensor* Value::contents_view() const {
  contents();
  return loaded_view_.get();
}

Dim Node::add_late_dim(DimPool& dims) {
  return late_dims.emplace_back(dims.add_symbol(fmt::format("{}#{}", name, late_dims.size())));
}

bool Node::has_containers() const {
  return any_port(*this, [](const Value& value) { return value.is_container(); });
}

bool Node::has_boxes() const {
  return any_port(*this, [](const Value& value) { return value.boxed_type.has_value(); });
}

TypeSet Node::opt_in_types() const {
  constexpr size_t kManyPorts = 16;
  if (known_types.types) {
    return *known_types.types;
  }

  TypeSet types;
  bool is_inferred = true;
  for (const std::vector<Value*>* ports : {&inputs, &outputs}) {
    for (const Value* value : *ports) {
      if (value != nullptr) {
        types.add(value->dtype);
        if (value->boxed_type && is_map(value->boxed_type->kind)) {
          types.add(DataType::kMap);
          types.add(key_type(value->boxed_type->kind));
        }
        is_inferred = is_inferred && value->dtype != DataType::kUndefined;
      }
    }
  }
  for (const auto& [field_name, field] : fields) {
    if (const auto* tensor = std::get_if<Tensor>(&field->value())) {
      types.add(tensor->dtype());
    }
  }

  if (is_inferred && inputs.size() + outputs.size() > kManyPorts) {
    known_types.types = types;
  }
  return types;
}

std::string Node::describe() const {
  return fmt::format("node '{}' ({})", name, op.to_string());
}

Value& Graph::add_value(std::string name) {
  Value& value = values_.emplace_back();
  value.id = static_cast<int>(values_.size()) - 1;
  value.name = std::move(name);
  return value;
}

Node& Graph::add_node() {
  Node& node = nodes_.emplace_back();
  node.id = static_cast<int>(nodes_.size()) - 1;
  return node;
}

Node& Graph::add_copy(const Node& original) {
  Node& node = nodes_.emplace_back(original);
  node.id = static_cast<int>(nodes_.size()) - 1;
  node.linked = false;
  return node;
}

void Graph::add_output(std::string name, Value& value) {
  value.graph_outputs.push_back(static_cast<int>(outputs.size()));
  outputs.push_back({std::move(name), &value});
}

std::vector<Node*> Graph::nodes() {
  std::vector<Node*> linked;
  for (Node& node : nodes_) {
    if (node.linked) {
      linked.push_back(&node);
    }
  }
  std::stable_sort(linked.begin(), linked.end(),
                   [](const Node* a, const Node* b) { return a->order < b->order; });
  return linked;
}

void Graph::link(Node& node) {
  node.use_places.resize(node.inputs.size());
  for (int port = 0; port < std::ssize(node.inputs); ++port) {
    if (node.inputs[port] != nullptr) {
      add_use(node, port);
    }
  }
  node.linked = true;
}

bool Graph::is_unused(const Node& node) {
  return !node.decides_sizes() &&
         std::all_of(node.outputs.begin(), node.outputs.end(),
                     [](const Value* output) { return !output || output->use_count() == 0; });
}

void Graph::remove(Node& node) {
  node.linked = false;
  std::vector<Node*> pending{&node};

  while (!pending.empty()) {
    Node* removed = pending.back();
    pending.pop_back();

    for (int port = 0; port < std::ssize(removed->inputs); ++port) {
      Value* input = removed->inputs[port];
      if (input == nullptr) {
        continue;
      }
      remove_use(*removed, port);
      if (input->use_count() > 0) {
        continue;
      }

      input->unload();
      input->constant.reset();
      if (Node* producer = input->producer; producer && producer->linked && is_unused(*producer)) {
        producer->linked = false;
        pending.push_back(producer);
      }
    }
  }
}

void Graph::set_inputs(Node& node, std::vector<Value*> values) {
  for (int port = 0; port < std::ssize(node.inputs); ++port) {
    if (node.inputs[port] != nullptr) {
      remove_use(node, port);
    }
  }
  node.inputs = std::move(values);
  link(node);
}

void Graph::replace_uses(Value& value, Value& replacement) {
  for (const auto& [node, port] : std::exchange(value.uses, {})) {
    node->inputs[port] = &replacement;
    add_use(*node, port);
  }
  for (const int place : std::exchange(value.graph_outputs, {})) {
    outputs[place].value = &replacement;
    replacement.graph_outputs.push_back(place);
  }
}

void Graph::sort() {
  int64_t order = 0;
  for (Node* node : in_dependency_order(nodes())) {
    node->order = order += kOrderGap;
  }
}

std::vector<Node*> in_dependency_order(const std::vector<Node*>& nodes) {
  enum class Mark { kNew, kOpen, kDone };
  std::unordered_map<const Node*, Mark> marks(nodes.size());
  for (const Node* node : nodes) {
    marks[node] = Mark::kNew;
  }

  // Depth first with a stack of its own, since a chain may be as long as the graph.
  struct Visit {
    Node* node;
    size_t next_input = 0;
  };
  std::vector<Visit> stack;
  const auto enter = [&](Node* node) {
    const auto mark = marks.find(node);
    if (mark == marks.end() || mark->second == Mark::kDone) {
      return;
    }
    if (std::exchange(mark->second, Mark::kOpen) == Mark::kOpen) {
      refuse("the graph has a cycle through {}", node->describe());
    }
    stack.push_back({node});
  };

  std::vector<Node*> sorted;
  for (Node* root : nodes) {
    enter(root);
    while (!stack.empty()) {
      Visit& visit = stack.back();
      if (visit.next_input == visit.node->inputs.size()) {
        marks[visit.node] = Mark::kDone;
        sorted.push_back(visit.node);
        stack.pop_back();
      } else if (const Value* input = visit.node->inputs[visit.next_input++]) {
        enter(input->producer);
      }
    }
  }
  return sorted;
}

}  // namespace ir
}  // namespace mini_infer
