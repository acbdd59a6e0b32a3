#include "frontends/cli/inputs.h"
#include "frontends/cli/output_guard.h"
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

// Each step's time in each run, by its label.
using Samples = std::map<std::string, std::vector<double>>;

// Adds the steps of one run, with that run's times.
void add_steps(const std::vector<StepInfo>& infos, const RunTimes& run, size_t calls,
               const std::string& prefix, std::vector<ProfiledStep>& steps) {
  const size_t first = steps.size();
  for (size_t index = 0; index < infos.size(); ++index) {
    ProfiledStep step{.index = steps.size(),
                      .label = prefix + std::to_string(steps.size()),
                      .info = infos[index],
                      .calls = calls,
                      .ms = run.step_seconds.at(index) * 1e3,
                      .flops = run.step_operations.at(index)};
    step.bytes = static_cast<double>(calls) * settle_ports(step.info, run.step_shapes.at(index));
    steps.push_back(std::move(step));
  }

  for (const BodyTimes& body : run.bodies) {
    ProfiledStep& step = steps.at(first + body.step);
    add_steps(body.steps, body.times, body.calls, step.label + ".", step.body);
  }
}

void add_samples(const std::vector<ProfiledStep>& steps, Samples& samples) {
  for (const ProfiledStep& step : steps) {
    samples[step.label].push_back(step.ms);
    add_samples(step.body, samples);
  }
}

void take_medians(const Samples& samples, std::vector<ProfiledStep>& steps) {
  for (ProfiledStep& step : steps) {
    step.ms = summarise(samples.at(step.label)).p50;
    take_medians(samples, step.body);
  }
}

double ms_outside_body(const ProfiledStep& step) {
  double ms = step.ms;
  for (const ProfiledStep& inner : step.body) {
    ms -= inner.ms;
  }
  return std::max(ms, 0.0);
}

std::vector<OperatorTotal> totals_of(const std::vector<ProfiledStep>& steps) {
  std::map<std::string, OperatorTotal> by_name;
  for (const ProfiledStep& step : with_bodies(steps)) {
    OperatorTotal& total = by_name[op_text(step.info)];
    total.op = op_text(step.info);
    total.steps += 1;
    total.ms += ms_outside_body(step);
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

Profile measure(const Target& target, const Options& options) {
  const Workload workload = make_workload(target, options.sole_case());
  const InferencePlan plan = target.plan(workload.engine).value();
  ExecutionContext context = plan.create_context().value();
  set_inputs(context, workload.inputs, workload.maps);
  warm_up(context, options);

  Profile result{.config = target.config, .dims = workload.dims};
  const std::vector<StepInfo> steps = plan.steps();
  Samples samples;
  RunTimes run;
  repeat_runs(options, [&] {
    run = context.execute_timed(true).value();
    result.steps.clear();
    add_steps(steps, run, 1, "", result.steps);
    add_samples(result.steps, samples);
    ++result.runs;
  });

  take_medians(samples, result.steps);
  for (const ProfiledStep& step : result.steps) {
    result.total_ms += step.ms;
  }
  result.totals = totals_of(result.steps);
  result.arena = run.arena;
  result.report = context.last_run();
  result.device_description = plan.backend()->description();
  return result;
}

}  // namespace

std::vector<ProfiledStep> with_bodies(const std::vector<ProfiledStep>& steps) {
  std::vector<ProfiledStep> all;
  for (const ProfiledStep& step : steps) {
    all.push_back(step);
    std::ranges::move(with_bodies(step.body), std::back_inserter(all));
  }
  return all;
}

void profile(const Options& options) {
  const Target target(options);
  OutputGuard guard(target, options);
  guard.claim(options.trace);
  guard.claim(options.html);

  const Profile result = measure(target, options);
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
