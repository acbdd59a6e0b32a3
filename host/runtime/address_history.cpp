#include "host/runtime/address_history.h"

#include <algorithm>

namespace mini_infer {

bool AddressHistory::can_use_in_place(const void* address, size_t bytes, const Stream& stream) {
  constexpr size_t kNewcomersTrusted = 3;

  // The work on a tensor this large hides the launches that a recording would save.
  constexpr size_t kLargeBytes = size_t{32} << 20;

  if (reinterpret_cast<uintptr_t>(address) % Allocator::kAlignment != 0) {
    return false;
  }
  if (!stream.can_record() || bytes >= kLargeBytes ||
      std::ranges::find(recent_, address) != recent_.end()) {
    return true;
  }

  recent_[newcomers_ % recent_.size()] = address;
  return ++newcomers_ <= kNewcomersTrusted;
}

}  // namespace mini_infer
