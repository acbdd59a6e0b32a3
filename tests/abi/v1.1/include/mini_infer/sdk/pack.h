// A pack's entry point, and the list of what its source files have asked to register.
#pragma once

#include <memory>
#include <vector>

#include "mini_infer/sdk/error.h"

namespace mini_infer::sdk {

// Something that the pack's entry point hands to the host.
class Registration {
 public:
  virtual ~Registration() = default;
  virtual void submit(mi_registrar* registrar) = 0;

  // A pack that accepts no opt-in type also runs on a host that knows none.
  void submit_with_types(mi_registrar* registrar) {
    if (accepted_.empty()) {
      submit(registrar);
      return;
    }

    const auto& types = detail::extension<mi_types_api>(MI_EXT_TYPES, MI_EXT_TYPES_VERSION);
    detail::check(
        types.accept(registrar, static_cast<int32_t>(accepted_.size()), accepted_.data()));
    submit(registrar);
    detail::check(types.accept(registrar, 0, nullptr));
  }

 protected:
  void add_accepted(const std::vector<DataType>& types) {
    for (const DataType type : types) {
      accepted_.push_back(static_cast<mi_dtype>(type));
    }
  }

 private:
  std::vector<mi_dtype> accepted_;
};

namespace detail {

MINI_INFER_PER_PACK inline std::vector<std::unique_ptr<Registration>>& registrations() {
  static std::vector<std::unique_ptr<Registration>> list;
  return list;
}

template <class Kind, class... Arguments>
Kind& add_registration(Arguments&&... arguments) {
  auto registration = std::make_unique<Kind>(std::forward<Arguments>(arguments)...);
  Kind& result = *registration;
  registrations().push_back(std::move(registration));
  return result;
}

inline mi_status initialize_pack(const mi_host* table, mi_registrar* registrar) {
  // Another registry may be running this pack's plugins, which read the pointer.
  if (host != table) {
    host = table;
  }
  return guarded([&] {
    for (const auto& registration : registrations()) {
      registration->submit_with_types(registrar);
    }
  });
}

}  // namespace detail
}  // namespace mini_infer::sdk

#define MINI_INFER_JOIN_AGAIN(a, b) a##b
#define MINI_INFER_JOIN(a, b) MINI_INFER_JOIN_AGAIN(a, b)

// Evaluates the registration that follows it when the pack is loaded.
#define MINI_INFER_ON_LOAD \
  [[maybe_unused]] static const auto& MINI_INFER_JOIN(mini_infer_registration_, __COUNTER__) =

#define MINI_INFER_RANKED_PACK(version, device, needs, rank)                     \
  mi_status mini_infer_pack_init(const mi_host* host, mi_registrar* registrar) { \
    return ::mini_infer::sdk::detail::initialize_pack(host, registrar);          \
  }                                                                              \
  MI_DEFINE_MANIFEST(version, device, needs, rank)

// Once in a pack, outside any namespace: MINI_INFER_PACK("1.0.0", "cpu", "onnx_ops");
#define MINI_INFER_PACK(version, device, needs) \
  MINI_INFER_RANKED_PACK(version, device, needs, MI_RANK_DEFAULT)
