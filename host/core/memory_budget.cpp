#include "host/core/memory_budget.h"

#include <unistd.h>

#include <algorithm>

#include "host/core/cgroup.h"
#include "host/core/error.h"

namespace mini_infer {

MemoryBudget::MemoryBudget(const EngineConfig& config) {
  if (config.memory_limit > 0) {
    limit_ = config.memory_limit;
    limit_origin_ = "memory_limit is";
  } else if (config.device.is_cpu()) {
    limit_ = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    if (const std::optional<int64_t> granted = cgroup_memory_bytes();
        granted && *granted < limit_) {
      limit_ = *granted;
      limit_origin_ = "this container's share of what this machine has is";
    }
  }
}

MemoryBudget MemoryBudget::at_most(size_t bytes) const {
  MemoryBudget part;
  part.limit_ = std::min(limit_, bytes);
  part.limit_origin_ = limit_origin_;
  return part;
}

bool MemoryBudget::has_room(size_t bytes) const {
  return bytes <= limit_ && *in_use_ <= limit_ - bytes;
}

void MemoryBudget::require_room(size_t bytes) const {
  if (!has_room(bytes)) {
    fail(StatusCode::kOutOfMemory, "it needs {} bytes beside the {} in use, and {}", bytes,
         in_use_->load(), describe_limit());
  }
}

void MemoryBudget::require_within_limit(DataType dtype, const Shape& shape) const {
  auto bytes = sdk::type_storage(dtype).bits / 8.0;
  for (const int64_t size : shape) {
    bytes *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (bytes > static_cast<double>(limit_)) {
    fail(StatusCode::kOutOfMemory, "{}{} is too large: {} bytes", name_of(dtype), to_string(shape),
         describe_limit());
  }
}

std::string MemoryBudget::describe_limit() const {
  return fmt::format("{} {}", limit_origin_, limit_);
}

MemoryBudget::Charge MemoryBudget::charge(size_t bytes) const {
  require_room(bytes);
  *in_use_ += bytes;
  return {nullptr, [in_use = in_use_, bytes](const void* /*nothing*/) { *in_use -= bytes; }};
}

Storage charged(const Storage& storage, const MemoryBudget::Charge& charge) {
  const auto both = std::make_shared<std::pair<Storage, MemoryBudget::Charge>>(storage, charge);
  return {std::shared_ptr<void>(both, storage.data()), storage.bytes(), storage.device()};
}

}  // namespace mini_infer
