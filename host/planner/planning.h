// What every pass of the planner works with.
#pragma once

#include "host/planner/platform.h"
#include "host/registry/plugin.h"

namespace mini_infer {

struct Planning {
  const EngineConfig& config;
  const Registry& registry;
  std::shared_ptr<DeviceBackend> backend;
  ThreadPool& pool;
  Stream& stream;
  WeightStore& weights;
  ir::Graph& graph;
  const Platform* platform = nullptr;  // For planning bodies.
  MemoryBudget folded_memory;

  const std::string& device_type() const { return config.device.type; }

  // For memory that planning needs only for a while.
  Storage allocate(size_t bytes, bool on_device) const {
    weights.budget().require_room(bytes);
    return Storage::allocate(bytes, on_device ? backend : Allocator::host()).value();
  }
};

// "node 'stem' (Conv) in the pack cpu_conv"
inline std::string describe(const ir::Node& node, const Creator& creator) {
  return fmt::format("{} in the pack {}", node.describe(), creator.pack->name);
}

}  // namespace mini_infer
