// Registers a layout of a pack's own. See abi/ext/layout.h.
#pragma once

#include "mini_infer/sdk/pack.h"

namespace mini_infer::sdk {

// A layout of the pack's own. See abi/ext/layout.h.
class LayoutRegistration : public Registration {
 public:
  LayoutRegistration(const char* name, uint32_t alignment, decltype(mi_layout::byte_size) byte_size)
      : layout_{sizeof(mi_layout), alignment, name, byte_size} {}

  // Asks for opt-in types: see abi/ext/types.h.
  LayoutRegistration& accepts(const std::vector<DataType>& types) {
    add_accepted(types);
    return *this;
  }

  void submit(mi_registrar* registrar) override {
    const auto& api = detail::extension<mi_layout_api>(MI_EXT_LAYOUT, MI_EXT_LAYOUT_VERSION);
    detail::check(api.register_layout(registrar, &layout_));
  }

 private:
  mi_layout layout_;
};

}  // namespace mini_infer::sdk

#define REGISTER_LAYOUT(name, alignment, byte_size)               \
  MINI_INFER_ON_LOAD ::mini_infer::sdk::detail::add_registration< \
      ::mini_infer::sdk::LayoutRegistration>(name, alignment, byte_size)
