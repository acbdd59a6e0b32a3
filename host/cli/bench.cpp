// The commands that measure: bench and profile.
#include <algorithm>
#include <chrono>
#include <fstream>
#include <numeric>
#include <thread>

#include "host/cli/inputs.h"
#include "host/cli/output_files.h"
#include "host/cli/workload.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

// Calls the body --runs times, or else for --seconds and at least once.
template <class Body>
void repeat_runs(const Options& options, const Body& body) {
  const Stopwatch elapsed;
  int64_t runs = 0;
  do {
    body();
    ++runs;
  } while (options.runs > 0 ? runs < options.runs : elapsed.milliseconds() < options.seconds * 1e3);
}

Latency summarise(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  const auto percentile = [&](size_t percent) {
    return times[(times.size() * percent + 99) / 100 - 1];
  };
  return {times.front(), percentile(50), percentile(90), percentile(99),
          std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(times.size())};
}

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

void warm_up(ExecutionContext& context, const Options& options) {
  for (int run = 0; run < options.warmup; ++run) {
    context.execute().check();
  }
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

// The context has run, so its outputs tell the shapes to bind.
void keep_on_device(const InferencePlan& plan, const TensorMap& inputs, ExecutionContext& context) {
  const std::shared_ptr<Backend> backend = plan.backend();
  const auto device_twin = [&](const Tensor& tensor) {
    return Tensor::create(tensor.dtype(), tensor.shape(), backend).value();
  };

  TensorMap outputs;
  for (const TensorInfo& output : plan.outputs()) {
    outputs[output.name] = device_twin(context.output(output.name).value());
  }
  for (const auto& [name, tensor] : outputs) {
    context.bind_output(name, tensor).check();
  }

  TensorMap resident;
  for (const auto& [name, tensor] : inputs) {
    resident[name] = device_twin(tensor);
    backend->copy_tensor(resident[name], tensor).check();
  }
  backend->synchronize().check();
  set_inputs(context, resident);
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

void add_case(const Session& session, const std::string& sizes, double session_ms,
              const Options& options, BenchResult& results) {
  const Workload workload = make_workload(session, sizes);
  BenchCase result{.dims = workload.dims};

  const Stopwatch load;
  const InferencePlan plan =
      InferencePlan::build(session.graph, workload.engine, session.registry).value();
  result.load_ms = session_ms + load.milliseconds();
  result.weight_bytes = plan.weight_bytes();

  std::vector<ExecutionContext> contexts;
  for (int stream = 0; stream < options.streams; ++stream) {
    const Stopwatch first_run;
    ExecutionContext& context = contexts.emplace_back(plan.create_context().value());
    set_inputs(context, workload.inputs);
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
    for (const auto& [name, path] : npy_paths(folder, plan.outputs())) {
      write_npy(path, context.output(name).value()).check();
    }
  }

  if (!workload.engine.device.is_cpu()) {
    keep_on_device(plan, workload.inputs, context);
    measure_on_device(context, options, result);
  }

  results.device_description = plan.backend()->description();
  results.threads = plan.threads();
  results.cases.push_back(std::move(result));
}

}  // namespace

void bench(const Options& options) {
  const Stopwatch load;
  const Session session(options);
  const double session_ms = load.milliseconds();

  BenchResult results{.config = session.config, .streams = options.streams};
  for (const std::string& sizes :
       options.dims.empty() ? std::vector{std::string()} : options.dims) {
    add_case(session, sizes, session_ms, options, results);
  }
  results.peak_rss_bytes = peak_rss_bytes();

  if (options.json) {
    print_json(results);
  } else {
    print_text(results);
  }
}

void profile(const Options& options) {
  if (options.dims.size() > 1) {
    throw WrongCall("--dims: profile takes one case, such as batch=8,seq=128");
  }

  const Session session(options);
  const Workload workload = make_workload(session, options.dims.empty() ? "" : options.dims[0]);
  const InferencePlan plan =
      InferencePlan::build(session.graph, workload.engine, session.registry).value();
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
