// Decides whether the steps use a caller's device tensor in place, or a copy of it.
//
// A recording holds addresses. A caller who takes turns among a few tensors gets a recording for
// each. One whose tensors never come twice would get none, so those are copied to a fixed place.
#pragma once

#include <array>

#include "host/backends/device_backend.h"

namespace mini_infer {

class AddressHistory {
 public:
  // Call it once in each run.
  bool can_use_in_place(const void* address, size_t bytes, const Stream& stream);

 private:
  std::array<const void*, 4> recent_{};
  size_t newcomers_ = 0;
};

}  // namespace mini_infer
