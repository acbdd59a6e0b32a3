#include <filesystem>

#include "frontends/cli/reports.h"
#include "frontends/cli/session.h"

namespace mini_infer::cli {

void build(const Options& options) {
  const Session session(options);

  std::error_code no_such_file;
  for (const std::string& source : {options.target, session.config.model}) {
    if (std::filesystem::equivalent(options.plan_path, source, no_such_file) &&
        !PlanFile::is_plan_file(source)) {
      throw WrongCall("-o: the plan would replace " + source);
    }
  }

  const InferencePlan plan = session.plan(session.config.engine, options.plan_path).value();
  if (options.json) {
    print_json(Inspection{session.config, plan.inputs(), plan.outputs(), {}, plan});
  } else {
    print_written("the plan for " + session.config.engine.device.to_string(), options.plan_path);
  }
}

}  // namespace mini_infer::cli
