// The commands that only look: inspect and packs.
#include "frontends/cli/reports.h"
#include "frontends/cli/target.h"

namespace mini_infer::cli {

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
  if (options.json) {
    print_json(registry);
  } else {
    print_text(registry);
  }
}

}  // namespace mini_infer::cli
