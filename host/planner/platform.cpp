#include "host/planner/platform.h"

#include <array>

#include "host/core/error.h"
#include "host/core/limits.h"

namespace mini_infer {
namespace {

int thread_count(const EngineConfig& config) {
  if (config.threads < 0 || config.threads > limits::kThreads) {
    refuse("threads is {}, but must be from 1 to {}, or 0 for every core", config.threads,
           limits::kThreads);
  }
  return config.threads > 0 ? config.threads : available_cores();
}

// The CPU always stores float32 as it is. With bf16, a pack may round the factors of its products.
void limit_to_cpu(EngineConfig& config, const std::string& processor) {
  const auto limit = [&](Precision& precision) {
    if (precision != Precision::kFp32 &&
        (precision != Precision::kBf16 || !processor.ends_with("bf16"))) {
      constexpr std::array kNames = {"fp32", "tf32", "fp16", "bf16"};
      log(LogLevel::kWarning, fmt::format("this CPU has no {}, so it runs in fp32",
                                          kNames.at(static_cast<size_t>(precision))));
      precision = Precision::kFp32;
    }
  };

  limit(config.precision);
  for (NodeOverride& node : config.nodes) {
    if (node.precision) {
      limit(*node.precision);
    }
  }
}

}  // namespace

Platform Platform::open(const EngineConfig& config, std::shared_ptr<const Registry> registry) {
  Platform platform{.registry = std::move(registry), .config = config};
  platform.weight_memory = MemoryBudget(config);
  platform.folded_memory = platform.weight_memory.at_most(SIZE_MAX);
  platform.backend = platform.registry->open_backend(config.device);
  platform.pool = ThreadPool::shared(thread_count(config));
  if (config.device.is_cpu()) {
    limit_to_cpu(platform.config, platform.backend->description());
  }
  return platform;
}

}  // namespace mini_infer
