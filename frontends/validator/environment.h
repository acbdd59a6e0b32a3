// The loaded packs and the open device, which all checks share.
#pragma once

#include <array>

#include "host/planner/planning.h"
#include "mini_infer/registry/plugin_registry.h"

namespace mini_infer::validator {

struct Environment {
  static constexpr int kStreams = 4;

  Environment(const std::string& path, EngineConfig settings);

  Planning planning(ir::Graph& graph, WeightStore& weights) const;

  bool has_device(const std::string& type) const {
    return type == "cpu" || type == config.device.type;
  }

  EngineConfig config;
  Platform platform;  // For planning the bodies of If, Loop and Scan.
  const Registry& registry;
  PluginRegistry plugin_registry;  // The same packs, for whole models.
  const Pack& pack;
  std::shared_ptr<DeviceBackend> backend;
  DeviceBackend::Activation active;
  std::shared_ptr<ThreadPool> pool;

  // The first serves every check, and the others those that run clones at once.
  std::array<std::unique_ptr<Stream>, kStreams> streams;
};

}  // namespace mini_infer::validator
