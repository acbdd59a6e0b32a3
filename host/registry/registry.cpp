#include "host/registry/registry.h"

#include "host/core/error.h"
#include "host/core/text.h"

namespace mini_infer {
namespace {

template <class Entry>
std::vector<const Entry*> entries_for(const std::multimap<OperatorName, const Entry*>& index,
                                      const OperatorName& op, int version) {
  std::vector<const Entry*> found;
  for (auto [entry, end] = index.equal_range(op); entry != end; ++entry) {
    const auto& table = entry->second->table;
    if (table.first_version <= version && version <= table.last_version) {
      found.push_back(entry->second);
    }
  }
  return found;
}

}  // namespace

Registry::Registry(LoadedPacks loaded) : loaded_(std::move(loaded)) {
  for (const auto& pack : loaded_.packs) {
    for (const Schema& schema : pack->schemas) {
      schemas_.emplace(schema.op, &schema);
    }
    for (const Creator& creator : pack->creators) {
      creators_.emplace(creator.op, &creator);
    }
  }
}

const Pack* Registry::find_pack(std::string_view name) const {
  for (const auto& pack : loaded_.packs) {
    if (pack->name == name) {
      return pack.get();
    }
  }
  return nullptr;
}

const Schema* Registry::find_schema(const OperatorName& op, int version) const {
  const std::vector<const Schema*> found = entries_for(schemas_, op, version);
  return found.empty() ? nullptr : found.front();
}

const Layout* Registry::find_layout(std::string_view name) const {
  for (const Layout& layout : Layout::built_in()) {
    if (layout.name == name) {
      return &layout;
    }
  }
  for (const auto& pack : loaded_.packs) {
    for (const Layout& layout : pack->layouts) {
      if (layout.name == name) {
        return &layout;
      }
    }
  }
  return nullptr;
}

std::vector<const Creator*> Registry::creators(const OperatorName& op, int version,
                                               const std::string& device) const {
  std::vector<const Creator*> found = entries_for(creators_, op, version);
  std::erase_if(found, [&](const Creator* creator) { return creator->device != device; });
  return found;
}

bool Registry::implements(const OperatorName& op, int version) const {
  const Schema* schema = find_schema(op, version);
  const auto decomposes = [&](const Rewrite* rewrite) {
    return rewrite->op == op && rewrite->decomposes();
  };
  return !entries_for(creators_, op, version).empty() ||
         (schema != nullptr && (schema->table.flags & MI_SCHEMA_NEVER_RUNS) != 0) ||
         std::ranges::any_of(rewrites("cpu"), decomposes);
}

std::vector<const Creator*> Registry::converters(const std::string& device) const {
  std::vector<const Creator*> found;
  for (const auto& pack : loaded_.packs) {
    for (const Creator& converter : pack->converters) {
      if (converter.device == device) {
        found.push_back(&converter);
      }
    }
  }
  return found;
}

std::vector<const Rewrite*> Registry::rewrites(const std::string& device) const {
  std::vector<const Rewrite*> found;
  for (const auto& pack : loaded_.packs) {
    for (const Rewrite& rewrite : pack->rewrites) {
      if (rewrite.device.empty() || rewrite.device == device) {
        found.push_back(&rewrite);
      }
    }
  }
  return found;
}

std::shared_ptr<DeviceBackend> Registry::open_backend(const Device& device) const {
  if (device.is_cpu()) {
    return std::make_shared<DeviceBackend>(device, cpu_backend_table(), nullptr);
  }

  for (const auto& pack : loaded_.packs) {
    for (const BackendEntry& backend : pack->backends) {
      if (backend.device_type == device.type) {
        return std::make_shared<DeviceBackend>(device, backend.table, pack->library);
      }
    }
  }
  fail(StatusCode::kBackend, "no loaded pack registers the device '{}'\n{}", device.type,
       search_report());
}

std::string Registry::search_report() const {
  const std::string names = join(loaded_.packs, ", ", [](const auto& pack) { return pack->name; });
  std::string report = fmt::format("  folders searched for packs: {}\n  packs loaded: {}",
                                   join(loaded_.folders), names.empty() ? "none" : names);
  for (const FailedPack& failure : loaded_.failures) {
    report += "\n  " + failure.describe();
  }
  return report;
}

}  // namespace mini_infer
