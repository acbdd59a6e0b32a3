// Counts memory against a limit before it is allocated. The system would promise more than it has,
// and kill the process only once the pages are touched.
#pragma once

#include <atomic>
#include <memory>

#include "mini_infer/core/engine_config.h"
#include "mini_infer/core/tensor.h"

namespace mini_infer {

// A handle: copies share the count. Any thread may use it.
class MemoryBudget {
 public:
  // Its bytes count until the last copy is gone.
  using Charge = std::shared_ptr<const void>;

  MemoryBudget() = default;

  // The config's memory_limit, or else for a plan on the CPU the machine's or container's memory.
  explicit MemoryBudget(const EngineConfig& config);

  // A new count, with a limit no higher than this one's.
  MemoryBudget at_most(size_t bytes) const;

  bool has_room(size_t bytes) const;
  void require_room(size_t bytes) const;

  // Fails if the tensor would not fit even alone. An empty one counts with its zeros as ones, since
  // plugins make tables and loops for its other sizes. So does a size that is not known yet.
  void require_within_limit(DataType dtype, const Shape& shape) const;

  Charge charge(size_t bytes) const;

 private:
  std::string describe_limit() const;

  size_t limit_ = SIZE_MAX;
  const char* limit_origin_ = "this machine has";  // For messages.
  std::shared_ptr<std::atomic<size_t>> in_use_ = std::make_shared<std::atomic<size_t>>();
};

// The same bytes, which keep the charge for as long as they live.
Storage charged(const Storage& storage, const MemoryBudget::Charge& charge);

}  // namespace mini_infer
