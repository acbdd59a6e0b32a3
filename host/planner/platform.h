// What a model is planned for. The bodies of its loops and branches share it.
#pragma once

#include "host/backends/thread_pool.h"
#include "host/core/memory_budget.h"
#include "host/registry/registry.h"

namespace mini_infer {

struct Platform {
  std::shared_ptr<const Registry> registry;
  std::shared_ptr<DeviceBackend> backend;
  std::shared_ptr<ThreadPool> pool;
  EngineConfig config;
  MemoryBudget weight_memory;
  MemoryBudget folded_memory;
  int depth = 0;         // Of a body, in the graphs around it.
  bool may_tune = true;  // No request waits for tactics to be timed.

  // Opens the device.
  static Platform open(const EngineConfig& config, std::shared_ptr<const Registry> registry);
};

}  // namespace mini_infer
