#include "frontends/cli/output_guard.h"
#include "frontends/cli/reports.h"
#include "frontends/cli/session.h"

namespace mini_infer::cli {

void build(const Options& options) {
  if (options.plan_path.empty()) {
    throw WrongCall("-o: needs a file's name");
  }
  const Session session(options);

  // A plan file holds its model, so it can be built again in place.
  OutputGuard guard(session, options);
  if (PlanFile::is_plan_file(session.config.model)) {
    guard.allow_replacing(session.config.model);
  }
  guard.claim(options.plan_path);

  const InferencePlan plan = session.plan(session.config.engine, options.plan_path).value();
  if (options.json) {
    print_json(Inspection{session.config, plan.inputs(), plan.outputs(), {}, plan});
  } else {
    print_written("the plan for " + session.config.engine.device.to_string(), options.plan_path);
  }
}

}  // namespace mini_infer::cli
