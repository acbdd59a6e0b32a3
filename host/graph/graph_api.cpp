// The ABI's view of the graph.
#include "host/core/abi_bridge.h"
#include "host/graph/type_filter.h"

namespace mini_infer {
namespace {

using ir::from_handle;

template <class Item>
const Item* at_or_null(const std::vector<Item*>& items, int32_t index) {
  return index >= 0 && static_cast<size_t>(index) < items.size() ? items[index] : nullptr;
}

void describe_node(const mi_node* handle, mi_node_info* info) {
  const ir::Node& node = from_handle(handle);
  write_struct(info, {.version = node.version,
                      .input_count = static_cast<int32_t>(node.inputs.size()),
                      .output_count = static_cast<int32_t>(node.outputs.size()),
                      .precision = static_cast<mi_precision>(node.precision),
                      .name = node.name.c_str(),
                      .domain = node.op.domain.c_str(),
                      .op_type = node.op.type.c_str()});
}

void describe_value(const mi_value* handle, mi_value_info* info) {
  static constexpr Dim kNoElements{};
  const ir::Value& value = from_handle(handle);

  const Dim* elements = nullptr;
  if (value.elements) {
    elements = value.elements->empty() ? &kNoElements : value.elements->data();
  }

  const bool shows_producer = value.producer != nullptr && !TypeFilter::hides(*value.producer);
  const uint32_t flags = (value.constant ? MI_VALUE_CONSTANT : 0) |
                         (value.is_graph_output() ? MI_VALUE_GRAPH_OUTPUT : 0);
  write_struct(info, {.flags = flags,
                      .dtype = static_cast<mi_dtype>(value.dtype),
                      .rank = static_cast<int32_t>(value.dims.size()),
                      .consumer_count = static_cast<int32_t>(value.uses.size()),
                      .name = value.name.c_str(),
                      .dims = value.dims.data(),
                      .elements = elements,
                      .producer = shows_producer ? value.producer : nullptr});
}

const mi_value* input(const mi_node* node, int32_t index) {
  return at_or_null(from_handle(node).inputs, index);
}

const mi_value* output(const mi_node* node, int32_t index) {
  return at_or_null(from_handle(node).outputs, index);
}

const mi_node* consumer(const mi_value* value, int32_t index) {
  const std::vector<ir::Use>& uses = from_handle(value).uses;
  if (index < 0 || index >= std::ssize(uses)) {
    return nullptr;
  }
  return TypeFilter::hides(*uses[index].node) ? &TypeFilter::stand_in() : uses[index].node;
}

const mi_field* field(const mi_node* node, const char* name) {
  const FieldMap& fields = from_handle(node).fields;
  const auto found = fields.find(name);
  return found != fields.end() ? &found->second->view() : nullptr;
}

mi_status constant(const mi_value* handle, const mi_tensor** tensor) {
  const ir::Value& value = from_handle(handle);
  return guarded([&] { *tensor = value.constant ? value.contents_view() : nullptr; });
}

mi_status dim_apply(mi_dim_op op, mi_dim a, mi_dim b, mi_dim* result) {
  return guarded([&] { *result = apply(op, a, b); });
}

void dim_bounds(mi_dim dim, int64_t* lowest, int64_t* highest) {
  *lowest = bounds(dim).lowest;
  *highest = bounds(dim).highest;
}

const mi_quantization* quantization(const mi_node* node, int32_t port) {
  return from_handle(node).quantizations.at_port(port);
}

}  // namespace

const mi_graph_api kGraphApi = {sizeof(mi_graph_api),
                                describe_node,
                                describe_value,
                                input,
                                output,
                                consumer,
                                field,
                                constant,
                                dim_apply,
                                dim_bounds,
                                quantization};

}  // namespace mini_infer
