#include "frontends/cli/inputs.h"
#include "frontends/cli/timing.h"
#include "frontends/cli/wording.h"
#include "frontends/cli/workload.h"
#include "frontends/importers/draft_file.h"

namespace mini_infer::cli {
namespace {

// Gives the ports the sizes that they had in a run, and returns the bytes of them all.
double settle_ports(StepInfo& step, const std::vector<Shape>& shapes) {
  double bytes = 0;
  auto shape = shapes.begin();
  for (std::vector<PortInfo>* ports : {&step.inputs, &step.outputs}) {
    for (auto port = ports->begin(); port != ports->end() && shape != shapes.end();
         ++port, ++shape) {
      port->tensor.shape.assign(shape->begin(), shape->end());
      const Result<size_t> size = byte_size(port->tensor.dtype, *shape);
      bytes += size.ok() ? static_cast<double>(size.value()) : 0;
    }
  }
  return bytes;
}

std::vector<OperatorTotal> totals_of(const std::vector<ProfiledStep>& steps) {
  std::map<std::string, OperatorTotal> by_name;
  for (const ProfiledStep& step : steps) {
    OperatorTotal& total = by_name[op_text(step.info)];
    total.op = op_text(step.info);
    total.steps += 1;
    total.ms += step.ms;
    total.flops += step.flops;
  }

  std::vector<OperatorTotal> totals;
  totals.reserve(by_name.size());
  for (const auto& entry : by_name) {
    totals.push_back(entry.second);
  }
  std::sort(totals.begin(), totals.end(), [](const auto& a, const auto& b) { return a.ms > b.ms; });
  return totals;
}

Profile measure(const Session& session, const Options& options) {
  const Workload workload = make_workload(session, options.sole_case());
  const InferencePlan plan = session.plan(workload.engine).value();
  ExecutionContext context = plan.create_context().value();
  set_inputs(context, workload.inputs);
  warm_up(context, options);

  Profile result{.config = session.config, .dims = workload.dims};
  const std::vector<StepInfo> steps = plan.steps();
  std::vector<std::vector<double>> times(steps.size());
  RunTimes run;
  repeat_runs(options, [&] {
    run = context.execute_timed(true).value();
    for (size_t step = 0; step < times.size(); ++step) {
      times[step].push_back(run.step_seconds.at(step) * 1e3);
    }
    ++result.runs;
  });

  for (size_t index = 0; index < steps.size(); ++index) {
    ProfiledStep step{.index = index, .info = steps[index], .ms = summarise(times[index]).p50};
    step.bytes = settle_ports(step.info, run.step_shapes.at(index));
    step.flops = run.step_operations.at(index);
    result.total_ms += step.ms;
    result.steps.push_back(std::move(step));
  }
  result.totals = totals_of(result.steps);
  result.arena = run.arena;
  result.report = context.last_run();
  result.device_description = plan.backend()->description();
  return result;
}

}  // namespace

void profile(const Options& options) {
  const Profile result = measure(Session(options), options);
  if (options.json) {
    print_json(result);
  } else {
    print_text(result);
  }

  if (!options.trace.empty()) {
    write_file(options.trace, {trace_json(result)});
  }
  if (!options.html.empty()) {
    write_file(options.html, {profile_page(result)});
  }
}

}  // namespace mini_infer::cli
