#include "host/graph/ir.h"

#include <algorithm>
#include <utility>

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
  const size_t count = byte_size(contents.dtype, contents.shape).value() / size_of(contents.dtype);

  dtype = contents.dtype;
  dims.resize(contents.shape.size());
  std::transform(contents.shape.begin(), contents.shape.end(), dims.begin(), number);
  boxing.reset();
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
  return any_port(*this, [](const Value& value) { return value.boxing.has_value(); });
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
  for (Value* input : node.inputs) {
    if (input != nullptr) {
      input->consumers.push_back(&node);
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

    for (Value* input : removed->inputs) {
      if (input == nullptr) {
        continue;
      }
      std::vector<Node*>& consumers = input->consumers;
      consumers.erase(std::find(consumers.begin(), consumers.end(), removed));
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

void Graph::drop_constant_inputs(Node& node, size_t first) {
  const auto drops = [&](Value* input) {
    if (!input->constant) {
      return false;
    }
    input->consumers.erase(std::find(input->consumers.begin(), input->consumers.end(), &node));
    return true;
  };
  node.inputs.erase(std::remove_if(node.inputs.begin() + first, node.inputs.end(), drops),
                    node.inputs.end());
}

void Graph::replace_uses(Value& value, Value& replacement) {
  for (Node* consumer : std::exchange(value.consumers, {})) {
    *std::find(consumer->inputs.begin(), consumer->inputs.end(), &value) = &replacement;
    replacement.consumers.push_back(consumer);
  }

  if (value.graph_output_count > 0) {
    for (Output& output : outputs) {
      output.value = output.value == &value ? &replacement : output.value;
    }
    replacement.graph_output_count += std::exchange(value.graph_output_count, 0);
  }
}

void Graph::sort() {
  enum class Mark { kNew, kOpen, kDone };
  std::vector<Mark> marks(nodes_.size(), Mark::kNew);
  int64_t next_order = 0;

  // Depth first with a stack of its own, since a chain may be as long as the graph.
  struct Visit {
    Node* node;
    size_t next_input = 0;
  };
  std::vector<Visit> stack;

  const auto enter = [&](Node* node) {
    if (marks[node->id] == Mark::kOpen) {
      refuse("the graph has a cycle through {}", node->describe());
    }
    if (marks[node->id] == Mark::kNew) {
      marks[node->id] = Mark::kOpen;
      stack.push_back({node});
    }
  };

  for (Node* root : nodes()) {
    enter(root);
    while (!stack.empty()) {
      Visit& visit = stack.back();
      if (visit.next_input == visit.node->inputs.size()) {
        marks[visit.node->id] = Mark::kDone;
        visit.node->order = next_order += kOrderGap;
        stack.pop_back();
      } else if (const Value* input = visit.node->inputs[visit.next_input++]) {
        if (input->producer != nullptr) {
          enter(input->producer);
        }
      }
    }
  }
}

}  // namespace ir
}  // namespace mini_infer
