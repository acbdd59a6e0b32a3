// A tactic for each set of shapes. Include this beside sdk.h, and see abi/ext/tactics.h.
#pragma once

#include "mini_infer/abi/ext/tactics.h"
#include "mini_infer/sdk/call.h"

namespace mini_infer::sdk {

// In initialize.
inline void choose_tactic_for_each_shape(const Setup& setup) {
  const auto& api = detail::extension<mi_tactics_api>(MI_EXT_TACTICS, MI_EXT_TACTICS_VERSION);
  detail::check(api.choose_for_each_shape(setup.raw()));
}

}  // namespace mini_infer::sdk
