// The commands that only look: inspect and packs.
#include "frontends/cli/reports.h"
#include "frontends/cli/session.h"

namespace mini_infer::cli {

void inspect(const Options& options) {
  const Session session(options);
  const Result<InferencePlan> plan = session.plan(session.config.engine);

  Inspection inspection{.config = session.config,
                        .inputs = session.graph.inputs,
                        .missing_operators = session.registry.missing_operators(session.graph)};
  if (plan.ok()) {
    inspection.plan = plan.value();
    inspection.outputs = plan.value().outputs();
  } else {
    for (const std::string& name : session.graph.outputs) {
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
