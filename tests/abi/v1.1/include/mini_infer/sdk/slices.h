// Running a part of a batch at a time. Include this beside sdk.h, and see abi/ext/slices.h.
#pragma once

#include "mini_infer/abi/ext/slices.h"
#include "mini_infer/sdk/call.h"

namespace mini_infer::sdk {

// In initialize, with the inputs that have the batch as their first axis.
inline void offer_slices(const Setup& setup, const std::vector<int32_t>& inputs = {0}) {
  const auto& api = detail::extension<mi_slices_api>(MI_EXT_SLICES, MI_EXT_SLICES_VERSION);
  detail::check(api.offer_slices(setup.raw(), static_cast<int32_t>(inputs.size()), inputs.data()));
}

}  // namespace mini_infer::sdk
