// What a plugin keeps from one run to the next. Include this beside sdk.h, and see
// abi/ext/state.h for the rules.
#pragma once

#include "mini_infer/abi/ext/state.h"
#include "mini_infer/sdk/call.h"

namespace mini_infer::sdk {

namespace detail {

inline const mi_state_api& state_api() {
  return extension<mi_state_api>(MI_EXT_STATE, MI_EXT_STATE_VERSION);
}

}  // namespace detail

// In configure.
inline void reserve_state_data(const Setup& setup, size_t bytes) {
  detail::check(detail::state_api().reserve_data(setup.raw(), bytes));
}

// In enqueue, once.
template <class T>
T* state_data(const Call& call) {
  void* data = nullptr;
  detail::check(detail::state_api().data(call.raw(), &data));
  return static_cast<T*>(data);
}

// In initialize.
inline void offer_growth(const Setup& setup, int input, int output, int axis) {
  detail::check(detail::state_api().offer_growth(setup.raw(), input, output, axis));
}

// On the plugin's device. Null where the input's dims are exact.
inline const int64_t* live_length(const Call& call, int input) {
  return detail::state_api().live_length(call.raw(), input);
}

}  // namespace mini_infer::sdk
