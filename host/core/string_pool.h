// Where the text of a tensor of strings lies. The tensor's own bytes only point there.
#pragma once

#include <memory_resource>
#include <mutex>

#include "host/core/memory_budget.h"

namespace mini_infer {

// Keeps every text until it is cleared. Any thread may add one.
class StringPool {
 public:
  explicit StringPool(MemoryBudget budget = {}) : budget_(std::move(budget)) {}

  String add(std::string_view text);
  void clear();

 private:
  MemoryBudget budget_;
  std::mutex mutex_;
  std::pmr::monotonic_buffer_resource memory_;
  size_t bytes_ = 0;
  size_t charged_bytes_ = 0;
  MemoryBudget::Charge charge_;
};

// For strings, a copy that keeps its text alive by itself. Any other tensor is returned as it is.
Tensor with_own_text(const Tensor& tensor);

}  // namespace mini_infer
