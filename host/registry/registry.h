// Look-ups over the loaded packs. Every list is in the order of their rank.
#pragma once

#include "host/backends/device_backend.h"
#include "host/registry/pack_loader.h"

namespace mini_infer {

class Registry {
 public:
  explicit Registry(LoadedPacks loaded);

  const LoadedPacks& loaded() const { return loaded_; }

  const Pack* find_pack(std::string_view name) const;
  const Schema* find_schema(const OperatorName& op, int version) const;
  const Layout* find_layout(std::string_view name) const;

  std::vector<const Creator*> creators(const OperatorName& op, int version,
                                       const std::string& device) const;
  std::vector<const Creator*> converters(const std::string& device) const;
  std::vector<const Rewrite*> rewrites(const std::string& device) const;

  // Whether a pack has a creator for it, on any device.
  bool implements(const OperatorName& op, int version) const;

  std::shared_ptr<DeviceBackend> open_backend(const Device& device) const;

  // The end of a message about something missing: where packs were sought, and which failed.
  std::string search_report() const;

 private:
  LoadedPacks loaded_;
  std::multimap<OperatorName, const Schema*> schemas_;
  std::multimap<OperatorName, const Creator*> creators_;
};

}  // namespace mini_infer
