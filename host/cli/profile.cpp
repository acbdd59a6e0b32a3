#include "host/cli/inputs.h"
#include "host/cli/timing.h"
#include "host/cli/workload.h"

namespace mini_infer::cli {

void profile(const Options& options) {
  if (options.dims.size() > 1) {
    throw WrongCall("--dims: profile takes one case, such as batch=8,seq=128");
  }

  const Session session(options);
  const Workload workload = make_workload(session, options.dims.empty() ? "" : options.dims[0]);
  const InferencePlan plan = session.plan(workload.engine).value();
  ExecutionContext context = plan.create_context().value();
  set_inputs(context, workload.inputs);
  warm_up(context, options);

  Profile result{.dims = workload.dims, .steps = plan.steps()};
  std::vector<std::vector<double>> times(result.steps.size());
  repeat_runs(options, [&] {
    const RunTimes run = context.execute_timed(true).value();
    for (size_t step = 0; step < times.size(); ++step) {
      times[step].push_back(run.step_seconds.at(step) * 1e3);
    }
    ++result.runs;
  });

  for (const std::vector<double>& step : times) {
    result.step_ms.push_back(summarise(step).p50);
    result.total_ms += result.step_ms.back();
  }

  if (options.json) {
    print_json(result);
  } else {
    print_text(result);
  }
}

}  // namespace mini_infer::cli
