#include "frontends/validator/samples.h"

#include <set>

#include "host/registry/host_table.h"
#include "host/registry/inference.h"

namespace mini_infer::validator {
namespace {

void add_sample_input(Sample& sample, const std::string& name, const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  sample.model.inputs.push_back({name, tensor.dtype(), {shape.begin(), shape.end()}});
  sample.inputs[name] = tensor;
}

// Writes a model, and beside it a graph through which the pack reads the types and shapes so far.
class ExampleWriter : public mi_patch {
 public:
  explicit ExampleWriter(const Registry& registry) : registry_(registry) {}

  const mi_value* add_input(mi_dtype dtype, int rank, const int64_t* dims, void** data) override {
    const Tensor tensor = random_tensor(static_cast<DataType>(dtype), Shape(dims, dims + rank),
                                        static_cast<uint32_t>(graph_.value_count()));
    const ir::Value& value = add_value("input", tensor);
    add_sample_input(sample_, value.name, tensor);
    *data = tensor.data();
    return &value;
  }

  const mi_value* add_constant(mi_dtype dtype, int rank, const int64_t* dims,
                               void** data) override {
    const Tensor tensor = random_tensor(static_cast<DataType>(dtype), Shape(dims, dims + rank), 0);
    *data = tensor.data();
    return add_constant(tensor);
  }

  const mi_value* add_shape(int count, const mi_dim* elements) override {
    std::vector<int64_t> numbers;
    for (const Dim element : std::span(elements, count)) {
      if (!is_number(element)) {
        refuse("an example's shapes must be numbers");
      }
      numbers.push_back(element.number);
    }
    return add_constant(tensor_of_elements(DataType::kInt64, {count}, numbers));
  }

  const mi_node* add_node(const mi_node_spec& spec) override {
    // By now the pack has filled them.
    for (ir::Value* constant : std::exchange(unread_constants_, {})) {
      constant->become_constant(*constant->constant);
    }

    ir::Node& node = graph_.add_node();
    node.op = {read_string(spec.domain), read_string(spec.op_type)};
    node.name = fmt::format("{}_{}", node.op.type, node.id);
    node.version = spec.version;
    Node written{node.name, node.op.domain, node.op.type, node.version};

    for (const mi_value* handle : std::span(spec.inputs, spec.input_count)) {
      auto* input = handle != nullptr ? const_cast<ir::Value*>(&ir::from_handle(handle)) : nullptr;
      node.inputs.push_back(input);
      written.inputs.push_back(input != nullptr ? input->name : "");
    }
    for (int index = 0; index < spec.output_count; ++index) {
      written.outputs.push_back(fmt::format("{}:{}", node.name, index));
      node.outputs.emplace_back(&graph_.add_value(written.outputs.back()))->producer = &node;
    }
    for (const mi_field* listed : std::span(spec.fields, spec.field_count)) {
      if (const mi_field field = read_struct(listed); field.data != nullptr) {
        const std::string name = read_string(field.name);
        set_field(node.fields, name, written.fields[name] = read_field(field));
      }
    }

    const Schema* schema = registry_.find_schema(node.op, node.version);
    if (schema == nullptr) {
      refuse("no loaded pack defines {} in opset {}", node.op.to_string(), node.version);
    }
    with_context([&] { return node.describe(); }, [&] { infer(node, *schema, *graph_.dims); });

    sample_.model.nodes.push_back(std::move(written));
    return &node;
  }

  const mi_node* add_quantized(const mi_node* /*node*/, const mi_value* const* /*inputs*/,
                               const mi_quantization* const* /*quantizations*/) override {
    refuse("an example cannot add a quantised node: spell it as a model would");
  }

  void replace(const mi_value* /*value*/, const mi_value* /*replacement*/) override {
    refuse("an example has nothing to replace");
  }

  Sample finish() && {
    std::set<std::string> read;
    for (const Node& node : sample_.model.nodes) {
      read.insert(node.inputs.begin(), node.inputs.end());
    }
    for (const Node& node : sample_.model.nodes) {
      std::ranges::copy_if(node.outputs, std::back_inserter(sample_.model.outputs),
                           [&](const std::string& name) { return !read.contains(name); });
    }
    if (sample_.model.outputs.empty()) {
      refuse("it adds no node");
    }
    return std::move(sample_);
  }

 private:
  ir::Value& add_value(std::string_view kind, const Tensor& tensor) {
    ir::Value& value = graph_.add_value(fmt::format("{}_{}", kind, graph_.value_count()));
    value.dtype = tensor.dtype();
    std::ranges::transform(tensor.shape(), std::back_inserter(value.dims), number);
    return value;
  }

  const mi_value* add_constant(const Tensor& tensor) {
    ir::Value& value = add_value("constant", tensor);
    value.constant = sample_.model.constants[value.name] = Constant::of(tensor);
    return unread_constants_.emplace_back(&value);
  }

  const Registry& registry_;
  Sample sample_;
  ir::Graph graph_;
  std::vector<ir::Value*> unread_constants_;
};

}  // namespace

Sample sample_of(const Environment& environment, const Example& example) {
  ExampleWriter writer(environment.registry);
  check(example.table.build(example.table.user, &writer));
  return std::move(writer).finish();
}

Sample sample_of(const Probe& probe) {
  Sample sample;
  Node& node = sample.model.nodes.emplace_back(
      Node{probe.node.name, probe.node.op.domain, probe.node.op.type, probe.node.version});
  for (const auto& [name, field] : probe.node.fields) {
    node.fields[name] = field->value();
  }

  for (const auto& [tensor, is_constant] : probe.inputs) {
    const std::string& name =
        node.inputs.emplace_back(tensor ? fmt::format("input_{}", node.inputs.size()) : "");
    if (tensor && is_constant) {
      sample.model.constants[name] = Constant::of(tensor);
    } else if (tensor) {
      add_sample_input(sample, name, tensor);
    }
  }
  while (node.outputs.size() < probe.outputs.size()) {
    node.outputs.push_back(fmt::format("output_{}", node.outputs.size()));
  }
  sample.model.outputs = node.outputs;
  return sample;
}

}  // namespace mini_infer::validator
