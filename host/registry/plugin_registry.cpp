#include "mini_infer/registry/plugin_registry.h"

#include <set>

#include "host/core/error.h"
#include "host/graph/closure.h"
#include "host/registry/function_calls.h"

namespace mini_infer {
namespace {

template <class Entries, class Name>
std::vector<std::string> sorted_names(const Entries& entries, const Name& name_of) {
  std::set<std::string> names;
  for (const auto& entry : entries) {
    names.insert(std::invoke(name_of, entry));
  }
  return {names.begin(), names.end()};
}

PackInfo describe(const Pack& pack, const Registry& registry) {
  const auto operator_name = [](const auto& entry) { return entry.op.to_string(); };

  PackInfo info{pack.name, pack.path, pack.manifest.version, pack.manifest.device,
                pack.manifest.needs};
  info.is_stock = pack.manifest.rank == MI_RANK_STOCK;
  info.schemas = sorted_names(pack.schemas, operator_name);
  info.plugins = sorted_names(pack.creators, operator_name);
  info.converters = sorted_names(pack.converters, operator_name);
  info.rewrites = sorted_names(pack.rewrites, &Rewrite::name);
  info.layouts = sorted_names(pack.layouts, &Layout::name);
  info.backends = sorted_names(pack.backends, &BackendEntry::device_type);

  std::vector<Creator> shadowed = pack.creators;
  std::erase_if(shadowed, [&](const Creator& creator) {
    const auto rivals = registry.creators(creator.op, creator.table.last_version, creator.device);
    return rivals.empty() || rivals.front()->pack == &pack;
  });
  info.shadowed = sorted_names(shadowed, operator_name);
  return info;
}

}  // namespace

Result<PluginRegistry> PluginRegistry::load(const EngineConfig& config) {
  return capture([&] {
    auto registry = std::make_shared<Registry>(load_packs(config, PackScope::kConfigDevice));
    for (const FailedPack& failure : registry->loaded().failures) {
      log(LogLevel::kWarning, failure.describe());
    }
    return PluginRegistry(std::move(registry));
  });
}

Result<PluginRegistry> PluginRegistry::load_all(const EngineConfig& config) {
  return capture([&] {
    return PluginRegistry(std::make_shared<Registry>(load_packs(config, PackScope::kEveryDevice)));
  });
}

const std::vector<std::string>& PluginRegistry::folders() const {
  return registry_->loaded().folders;
}

std::vector<PackInfo> PluginRegistry::packs() const {
  std::vector<PackInfo> infos;
  for (const auto& pack : registry_->loaded().packs) {
    infos.push_back(describe(*pack, *registry_));
  }
  for (const auto& [name, path, manifest, problem] : registry_->loaded().failures) {
    infos.push_back({name, path, manifest.version, manifest.device, manifest.needs, problem});
  }
  return infos;
}

std::vector<std::string> PluginRegistry::missing_operators(const Graph& graph) const {
  std::set<std::string> missing;
  const auto with_calls = capture([&] { return with_calls_for_packs(graph, *registry_); });
  const bool has_calls = with_calls.ok() && with_calls.value();
  for_each_needed_node(has_calls ? *with_calls.value() : graph, [&](const Node& node) {
    const OperatorName op{node.domain, node.op_type};
    if (!is_control_flow(node.domain, node.op_type) &&
        (!registry_->find_schema(op, node.version) || !registry_->implements(op, node.version))) {
      missing.insert(op.to_string());
    }
  });
  return {missing.begin(), missing.end()};
}

Result<std::shared_ptr<Backend>> BackendFactory::create(const Device& device,
                                                        const PluginRegistry& registry) {
  return capture(
      [&]() -> std::shared_ptr<Backend> { return registry.registry_->open_backend(device); });
}

}  // namespace mini_infer
