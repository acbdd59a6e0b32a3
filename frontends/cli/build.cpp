#include "frontends/cli/output_guard.h"
#include "frontends/cli/reports.h"
#include "frontends/cli/target.h"

namespace mini_infer::cli {

void build(const Options& options) {
  if (options.plan_path.empty()) {
    throw WrongCall("-o: needs a file's name");
  }
  const Target target(options);

  // A plan file holds its model, so it can be built again in place.
  OutputGuard guard(target, options);
  if (PlanFile::is_plan_file(target.config.model)) {
    guard.allow_replacing(target.config.model);
  }
  guard.claim(options.plan_path);

  const InferencePlan plan = target.plan(target.config.engine, options.plan_path).value();
  if (options.json) {
    print_json(Inspection{target.config, plan.inputs(), plan.outputs(), {}, plan});
  } else {
    print_written("the plan for " + target.config.engine.device.to_string(), options.plan_path);
  }
}

}  // namespace mini_infer::cli
