// The ABI's view of sequences, optionals and maps.
#include "host/registry/containers_api.h"

#include "host/core/abi_bridge.h"
#include "host/registry/inference.h"
#include "host/registry/invocation.h"

namespace mini_infer {
namespace {

mi_kind kind(const mi_value* handle) {
  const std::optional<ir::BoxedType>& boxed_type = ir::from_handle(handle).boxed_type;
  return boxed_type ? static_cast<mi_kind>(boxed_type->kind) : MI_KIND_TENSOR;
}

int32_t item_rank(const mi_value* handle) {
  const ir::Value& value = ir::from_handle(handle);
  return value.boxed_type ? value.boxed_type->rank : static_cast<int32_t>(value.dims.size());
}

mi_status set_output(mi_inference* inference, int32_t index, mi_kind kind, mi_dtype dtype,
                     int32_t rank) {
  return guarded([&] {
    if (kind < MI_KIND_SEQUENCE || kind > MI_KIND_STRING_MAP) {
      refuse("{} is no kind of container", kind);
    }
    if (is_map(static_cast<ValueKind>(kind)) && rank != 1 && rank != 2) {
      refuse("a map's item rank is {}, but must be 1 or 2", rank);
    }
    set_boxed_output(*inference, index, static_cast<DataType>(dtype),
                     {static_cast<ValueKind>(kind), rank});
  });
}

Container* container_at(const mi_call* call, int port) {
  const std::vector<Container*>& containers = Invocation::of(call).containers;
  return port >= 0 && port < std::ssize(containers) ? containers[port] : nullptr;
}

Container& output_at(const mi_call* call, int output) {
  Container* container = output >= 0 ? container_at(call, call->input_count + output) : nullptr;
  if (container == nullptr) {
    refuse("output {} is no sequence or optional, or was written outside enqueue", output);
  }
  return *container;
}

int64_t item_count(const mi_call* call, int32_t input) {
  if (input < 0 || input >= call->input_count || call->inputs[input] == nullptr) {
    return MI_ABSENT;
  }
  const Container* container = container_at(call, input);
  if (container == nullptr) {
    return 1;
  }
  return container->is_absent ? int64_t{MI_ABSENT} : std::ssize(container->items);
}

// Null if the input is a plain tensor.
const Tensor* item_at(const mi_call* call, int input, int64_t index) {
  if (index < 0 || index >= item_count(call, input)) {
    refuse("input {} has no item {}", input, index);
  }
  const Container* container = container_at(call, input);
  return container != nullptr ? &container->items[index] : nullptr;
}

mi_status item(const mi_call* call, int32_t input, int64_t index, const mi_tensor** result) {
  return guarded([&] {
    const Tensor* tensor = item_at(call, input, index);
    *result = tensor != nullptr ? Invocation::of(call).lend(*tensor) : call->inputs[input];
  });
}

DataType type_of_next_item(const Container& container) {
  const bool needs_keys = is_map(container.kind) && container.items.empty();
  return needs_keys ? key_type(container.kind) : container.dtype;
}

// A container counts in full, whatever it shares: the one that it was made from is soon let go.
void require_room_for_outputs(const mi_call* call, size_t more_bytes) {
  for (int output = 0; output < call->output_count; ++output) {
    if (const Container* container = container_at(call, call->input_count + output)) {
      more_bytes += container->items.bytes();
    }
  }
  Invocation::of(call).budget->require_room(more_bytes);
}

mi_status append_items(const mi_call* call, int32_t output, int32_t input, int64_t first,
                       int64_t last) {
  return guarded([&] {
    Container& container = output_at(call, output);
    if (first >= last) {
      return;
    }

    const Tensor* shared = item_at(call, input, first);
    item_at(call, input, last - 1);
    const TensorList items = shared != nullptr ? container_at(call, input)->items.slice(first, last)
                                               : TensorList{copy_of(*call->inputs[input])};
    if (items.front().dtype() != type_of_next_item(container)) {
      refuse("an item of {} does not go into a container of {}", name_of(items.front().dtype()),
             name_of(type_of_next_item(container)));
    }
    require_room_for_outputs(call, items.bytes());
    container.items.append(items);
  });
}

mi_status append_item(const mi_call* call, int32_t output, int32_t input, int64_t index) {
  const mi_status status = guarded([&] { item_at(call, input, index); });
  return status == MI_OK ? append_items(call, output, input, index, index + 1) : status;
}

mi_status append_new(const mi_call* call, int32_t output, int32_t rank, const int64_t* dims,
                     const mi_tensor** result) {
  return guarded([&] {
    Container& container = output_at(call, output);
    const Shape shape(dims, dims + rank);
    const DataType dtype = type_of_next_item(container);
    require_room_for_outputs(call, byte_size(dtype, shape).value());
    const Tensor tensor = Tensor::create(dtype, shape).value();
    container.items.push_back(tensor);
    *result = Invocation::of(call).lend(tensor);
  });
}

mi_status set_absent(const mi_call* call, int32_t output) {
  return guarded([&] {
    Container& container = output_at(call, output);
    container.items.clear();
    container.is_absent = true;
  });
}

}  // namespace

const mi_containers_api kContainersApi = {sizeof(mi_containers_api),
                                          kind,
                                          item_rank,
                                          set_output,
                                          item_count,
                                          item,
                                          append_item,
                                          append_new,
                                          set_absent,
                                          append_items};

}  // namespace mini_infer
