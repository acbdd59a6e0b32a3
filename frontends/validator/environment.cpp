#include "frontends/validator/environment.h"

#include <filesystem>

#include "host/registry/script_packs.h"

namespace mini_infer::validator {
namespace {

// The pack's own folder serves only what the pack needs: its other files are never loaded.
EngineConfig config_with(const std::filesystem::path& path, EngineConfig config) {
  const std::string name = pack_name_of(path);
  // A pack for the CPU is loaded for every device, and may have something for the one that is
  // named.
  if (const std::string device = read_manifest(path).device;
      device != "cpu" && device != config.device.type) {
    config.device = {device};
  }

  std::vector<std::string> names = {name};
  for (const auto& pack : load_packs(config, PackScope::kConfigDevice).packs) {
    names.push_back(pack->name);
  }

  config.packs = names;
  config.prefer_packs = {name};
  config.pack_dirs.insert(config.pack_dirs.begin(), std::filesystem::absolute(path).parent_path());
  return config;
}

}  // namespace

Environment::Environment(const std::string& path, EngineConfig settings)
    : config(config_with(path, std::move(settings))),
      platform(Platform::open(
          config, std::make_shared<Registry>(load_packs(config, PackScope::kConfigDevice)))),
      registry(*platform.registry),
      plugin_registry(PluginRegistry::load(config).value()),
      pack(*registry.loaded().packs.front()),
      backend(platform.backend),
      active(*backend),
      pool(platform.pool) {
  for (std::unique_ptr<Stream>& stream : streams) {
    stream = std::make_unique<Stream>(*backend);
  }
}

Planning Environment::planning(ir::Graph& graph, WeightStore& weights) const {
  return {config, registry, backend, *pool, *streams[0], weights, graph, &platform};
}

}  // namespace mini_infer::validator
