// Making strings. Include this beside sdk.h, and let the registration accept DataType::kString. See
// abi/ext/strings.h for how long an element lasts.
#pragma once

#include "mini_infer/sdk/call.h"
#include "mini_infer/sdk/owned_strings.h"

namespace mini_infer::sdk {

// In enqueue, on any thread: an element for an output, with a copy of the text.
inline String make_string(const Call& call, std::string_view text) {
  const auto& api = detail::extension<mi_strings_api>(MI_EXT_STRINGS, MI_EXT_STRINGS_VERSION);
  const mi_string* string = nullptr;
  detail::check(api.make(call.raw(), text.data(), text.size(), &string));
  return String(string);
}

}  // namespace mini_infer::sdk
