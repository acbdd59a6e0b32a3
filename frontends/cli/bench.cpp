#include <fstream>
#include <thread>

#include "frontends/cli/inputs.h"
#include "frontends/cli/output_files.h"
#include "frontends/cli/output_guard.h"
#include "frontends/cli/timing.h"
#include "frontends/cli/workload.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

// getrusage would report the parent's memory, if that was larger at the fork.
size_t peak_rss_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }

  size_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes << 10;
}

std::vector<double> time_runs(ExecutionContext& context, const Options& options) {
  std::vector<double> times;
  repeat_runs(options, [&] {
    const Stopwatch run;
    context.execute().check();
    times.push_back(run.milliseconds());
  });
  return times;
}

void measure_streams(std::vector<ExecutionContext>& contexts, const Options& options,
                     BenchCase& result) {
  std::vector<Result<std::vector<double>>> times(contexts.size(), std::vector<double>());
  const auto measure = [&](size_t stream) {
    times[stream] = capture([&] { return time_runs(contexts[stream], options); });
  };

  const Stopwatch elapsed;
  {
    std::vector<std::jthread> others;
    for (size_t stream = 1; stream < contexts.size(); ++stream) {
      others.emplace_back(measure, stream);
    }
    measure(0);
  }
  const double seconds = elapsed.milliseconds() / 1e3;

  std::vector<double> all;
  for (const auto& stream : times) {
    all.insert(all.end(), stream.value().begin(), stream.value().end());
  }
  result.runs = all.size();
  result.runs_per_second = static_cast<double>(all.size()) / seconds;
  result.latency = summarise(all);
}

// The context has run, so its outputs tell the shapes to bind. Strings and maps stay on the host.
void keep_on_device(const InferencePlan& plan, const Workload& workload,
                    ExecutionContext& context) {
  const std::shared_ptr<Backend> backend = plan.backend();
  const auto device_twin = [&](const Tensor& tensor) {
    return Tensor::create(tensor.dtype(), tensor.shape(), backend).value();
  };

  TensorMap outputs;
  for (const TensorInfo& output : plan.outputs()) {
    if (output.kind == ValueKind::kTensor && output.dtype != DataType::kString) {
      outputs[output.name] = device_twin(context.output(output.name).value());
    }
  }
  for (const auto& [name, tensor] : outputs) {
    context.bind_output(name, tensor).check();
  }

  TensorMap resident = workload.inputs;
  for (const auto& [name, tensor] : workload.inputs) {
    if (tensor.dtype() != DataType::kString) {
      resident[name] = device_twin(tensor);
      backend->copy_tensor(resident[name], tensor).check();
    }
  }
  backend->synchronize().check();
  set_inputs(context, resident, workload.maps);
}

void measure_on_device(ExecutionContext& context, const Options& options, BenchCase& result) {
  Options half = options;
  half.seconds /= 2;

  warm_up(context, options);
  result.resident_latency = summarise(time_runs(context, half));

  std::vector<double> times;
  repeat_runs(half, [&] { times.push_back(context.execute_timed().value().seconds * 1e3); });
  result.device_latency = summarise(times);
}

void add_case(const Target& target, const std::string& sizes, double target_ms,
              const Options& options, OutputGuard& guard, BenchResult& results) {
  const Workload workload = make_workload(target, sizes);
  BenchCase result{.dims = workload.dims};

  const Stopwatch load;
  const InferencePlan plan = target.plan(workload.engine).value();
  result.load_ms = target_ms + load.milliseconds();
  result.weight_bytes = plan.weight_bytes();

  std::vector<ExecutionContext> contexts;
  for (int stream = 0; stream < options.streams; ++stream) {
    const Stopwatch first_run;
    ExecutionContext& context = contexts.emplace_back(plan.create_context().value());
    set_inputs(context, workload.inputs, workload.maps);
    context.execute().check();
    if (stream == 0) {
      result.first_run_ms = first_run.milliseconds();
    }
    warm_up(context, options);
  }

  measure_streams(contexts, options, result);
  ExecutionContext& context = contexts.front();
  result.report = context.last_run();

  if (!options.output_dir.empty()) {
    const std::string folder = options.dims.size() > 1
                                   ? fmt::format("{}/{}", options.output_dir, results.cases.size())
                                   : options.output_dir;
    const std::vector<std::string> names = output_names(plan);
    const std::vector<std::string> paths = npy_paths(folder, names);
    for (size_t index = 0; index < names.size(); ++index) {
      guard.claim(paths[index]);
      write_npy(paths[index], elements_of(context.output_value(names[index]).value())).check();
    }
  }

  if (!workload.engine.device.is_cpu()) {
    keep_on_device(plan, workload, context);
    measure_on_device(context, options, result);
  }

  results.device_description = plan.backend()->description();
  results.threads = plan.threads();
  results.cases.push_back(std::move(result));
}

}  // namespace

void bench(const Options& options) {
  const Stopwatch load;
  const Target target(options);
  const double target_ms = load.milliseconds();

  OutputGuard guard(target, options);
  BenchResult results{.config = target.config, .streams = options.streams};
  for (const std::string& sizes :
       options.dims.empty() ? std::vector{std::string()} : options.dims) {
    add_case(target, sizes, target_ms, options, guard, results);
  }
  results.peak_rss_bytes = peak_rss_bytes();

  if (options.json) {
    print_json(results);
  } else {
    print_text(results);
  }
}

}  // namespace mini_infer::cli
