// The commands that only look: inspect and packs.
#include <cstdlib>
#include <set>

#include "frontends/cli/reports.h"
#include "frontends/cli/target.h"

namespace mini_infer::cli {
namespace {

// Also those that packs are made for, so that a back end which did not load is explained.
std::set<std::string> device_types(const std::vector<PackInfo>& packs) {
  std::set<std::string> types = {"cpu"};
  for (const PackInfo& pack : packs) {
    types.insert(pack.backends.begin(), pack.backends.end());
    types.insert(pack.device);
  }
  types.erase("");
  return types;
}

DeviceReport try_device(const std::string& type, const PluginRegistry& registry) {
  const Result<std::shared_ptr<Backend>> backend = BackendFactory::create({type, 0}, registry);
  return {type, backend.ok() ? backend.value()->description() : "", backend.status().message()};
}

}  // namespace

void inspect(const Options& options) {
  const Target target(options);
  const Result<InferencePlan> plan = target.plan(target.config.engine);

  Inspection inspection{.config = target.config,
                        .inputs = target.graph.inputs,
                        .missing_operators = target.registry.missing_operators(target.graph)};
  if (plan.ok()) {
    inspection.plan = plan.value();
    inspection.outputs = plan.value().outputs();
  } else {
    for (const std::string& name : target.graph.outputs) {
      inspection.outputs.push_back({.name = name});
    }
  }

  if (options.json) {
    print_json(inspection);
  } else {
    print_text(inspection);
  }
  plan.status().check();
}

void list_packs(const Options& options) {
  const PluginRegistry registry = PluginRegistry::load_all(resolve_config(options).engine).value();
  PackListing listing{registry.folders(), registry.packs()};

  // This asks a back end to add its driver and its libraries to its description, or to its error.
  setenv("MINI_INFER_SURVEY", "1", /*overwrite=*/1);
  for (const std::string& type : device_types(listing.packs)) {
    listing.devices.push_back(try_device(type, registry));
  }

  if (options.json) {
    print_json(listing);
  } else {
    print_text(listing);
  }
}

}  // namespace mini_infer::cli
