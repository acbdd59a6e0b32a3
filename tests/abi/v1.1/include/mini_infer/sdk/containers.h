// Sequences, optionals and maps. Include this beside sdk.h, give the schema containers(), and the
// plugin kContainers. See abi/ext/containers.h.
#pragma once

#include "mini_infer/sdk/call.h"
#include "mini_infer/sdk/schema.h"

namespace mini_infer::sdk {

namespace detail {

inline const mi_containers_api& containers_api() {
  return extension<mi_containers_api>(MI_EXT_CONTAINERS, MI_EXT_CONTAINERS_VERSION);
}

}  // namespace detail

inline mi_kind kind_of(Value value) {
  return detail::containers_api().kind(value.raw());
}

inline bool is_map(Value value) {
  return kind_of(value) == MI_KIND_INT64_MAP || kind_of(value) == MI_KIND_STRING_MAP;
}

// kLateRank if the items' ranks may differ. A tensor is its own item.
inline int item_rank(Value value) {
  return detail::containers_api().item_rank(value.raw());
}

inline void set_container(ShapeContext& node, int index, mi_kind kind, DataType dtype, int rank) {
  detail::check(detail::containers_api().set_output(node.raw_inference(), index, kind,
                                                    static_cast<mi_dtype>(dtype), rank));
}

// A call's containers, in enqueue.
class Containers {
 public:
  explicit Containers(const Call& call) : call_(call.raw()) {}

  bool is_absent(int input) const { return api_.item_count(call_, input) == MI_ABSENT; }
  int64_t count(int input) const { return std::max<int64_t>(api_.item_count(call_, input), 0); }

  Tensor item(int input, int64_t index) const {
    const mi_tensor* item = nullptr;
    detail::check(api_.item(call_, input, index, &item));
    return Tensor(item);
  }

  void append_item(int output, int input, int64_t index = 0) const {
    detail::check(api_.append_item(call_, output, input, index));
  }

  // The input's items in [first, last).
  void append_items(int output, int input, int64_t first, int64_t last) const {
    if (api_.struct_size > offsetof(mi_containers_api, append_items) && api_.append_items) {
      detail::check(api_.append_items(call_, output, input, first, last));
      return;
    }
    for (int64_t index = first; index < last; ++index) {
      append_item(output, input, index);
    }
  }

  OutputTensor append_new(int output, const std::vector<int64_t>& dims) const {
    const mi_tensor* item = nullptr;
    detail::check(
        api_.append_new(call_, output, static_cast<int32_t>(dims.size()), dims.data(), &item));
    return OutputTensor(item);
  }

  void set_absent(int output) const { detail::check(api_.set_absent(call_, output)); }

 private:
  const mi_containers_api& api_ = detail::containers_api();
  const mi_call* call_;
};

}  // namespace mini_infer::sdk
