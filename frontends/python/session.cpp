#include "frontends/python/session.h"

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <chrono>

#include "frontends/python/unlocked.h"
#include "host/core/error.h"

namespace mini_infer::python {
namespace {

namespace nb = nanobind;

// cudaStreamLegacy, which is also the stream that DLPack's producers were asked to hand over to.
void* const kDlpackStream = reinterpret_cast<void*>(1);  // NOLINT(performance-no-int-to-ptr)

// Lets Python's signal handlers run now and then, so that Ctrl-C ends a long run.
class SignalWatch {
 public:
  bool was_interrupted() {
    if (!raised_ && Clock::now() >= next_look_) {
      next_look_ = Clock::now() + kInterval;
      run_handlers();
    }
    return raised_.has_value();
  }

  void rethrow() {
    if (raised_) {
      throw std::move(*raised_);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr std::chrono::milliseconds kInterval{100};

  // They run only on the main thread, so no other waits for the GIL.
  void run_handlers() {
    if (gettid() == getpid()) {
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) {
        raised_.emplace();
      }
    }
  }

  Clock::time_point next_look_ = Clock::now() + kInterval;
  std::optional<nb::python_error> raised_;
};

std::optional<Device> device_among(const Feed& feed) {
  for (const auto& input : feed) {
    const auto* tensor = std::get_if<Tensor>(&input.second);
    if (tensor != nullptr && !tensor->device().is_cpu()) {
      return tensor->device();
    }
  }
  return std::nullopt;
}

std::vector<Datum> execute(ExecutionContext& context, const std::vector<std::string>& outputs,
                           const Feed& feed, bool uses_dlpack_stream) {
  for (const auto& [name, value] : feed) {
    context.set_input(name, value).check();
  }

  if (uses_dlpack_stream) {
    context.execute_async(kDlpackStream).check();
    context.synchronize().check();
  } else {
    context.execute().check();
  }

  std::vector<Datum> results;
  results.reserve(outputs.size());
  for (const std::string& name : outputs) {
    results.push_back(context.output_value(name).value());
  }
  return results;
}

}  // namespace

Session::Session(const RunConfig& config, std::optional<std::string> bytes) : process_(getpid()) {
  const Unlocked unlocked;
  if (config.log_level) {
    set_log_level(*config.log_level);
  }

  if (!bytes && PlanFile::is_plan_file(config.model)) {
    const PlanFile file = PlanFile::open(config.model).value();
    info_ = file.interface().info;
    for (const EngineConfig& engine : config.replicas()) {
      replicas_.push_back(
          {file.load(engine, PluginRegistry::load(engine).value()).value(), engine.device});
    }
    return;
  }

  const Graph graph = bytes ? OnnxParser::parse_bytes(std::move(*bytes)).value()
                            : OnnxParser::parse_file(config.model).value();
  info_ = graph.info;
  for (const EngineConfig& engine : config.replicas()) {
    replicas_.push_back({InferencePlan::build(graph, engine).value(), engine.device});
  }
}

Session::~Session() {
  // The parent still owns them, and a driver may hang on any call from a child.
  if (lost_its_devices()) {
    new std::vector<Replica>(std::move(replicas_));  // NOLINT(bugprone-unused-return-value)
  }
}

bool Session::lost_its_devices() const {
  const auto is_cpu = [](const Replica& replica) { return replica.device.is_cpu(); };
  return !std::all_of(replicas_.begin(), replicas_.end(), is_cpu) && getpid() != process_;
}

std::vector<std::string> Session::devices() const {
  std::vector<std::string> names;
  names.reserve(replicas_.size());
  for (const Replica& replica : replicas_) {
    names.push_back(replica.device.to_string());
  }
  return names;
}

// Those with as little to do take turns. An input in a device's memory decides for that device.
Session::Replica& Session::choose_replica(const Feed& feed) {
  const std::optional<Device> wanted = device_among(feed);
  const auto burden = [&](const Replica& replica) {
    return std::pair(wanted && replica.device != *wanted, replica.running);
  };

  Replica* best = &replicas_[turn_++ % replicas_.size()];
  for (Replica& replica : replicas_) {
    if (burden(replica) < burden(*best)) {
      best = &replica;
    }
  }
  return *best;
}

std::vector<Datum> Session::run(const std::vector<std::string>& outputs, const Feed& feed,
                                bool keep_on_device, const StopFlag* stop) {
  if (lost_its_devices()) {
    fail(StatusCode::kBackend,
         "a session on {} cannot run after a fork: start processes with the 'spawn' method, and "
         "pass them the session or its model",
         devices().front());
  }

  Replica& replica = choose_replica(feed);
  std::optional<ExecutionContext> context;
  if (!replica.idle.empty()) {
    context = std::move(replica.idle.back());
    replica.idle.pop_back();
  }

  SignalWatch signals;
  ++replica.running;
  Result<std::vector<Datum>> results = capture([&] {
    const Unlocked unlocked;
    if (!context) {
      context = replica.plan.create_context().value();
    }

    context->keep_outputs_on_device(keep_on_device);
    context->set_cancellation([&] {
      return (stop != nullptr && stop->is_set) || Unlocked::is_exiting() ||
             signals.was_interrupted();
    });
    const bool shares_memory = keep_on_device || device_among(feed).has_value();
    return execute(*context, outputs, feed, shares_memory && replica.device.type == "cuda");
  });
  --replica.running;

  if (context) {
    context->reset_inputs();
    context->set_cancellation({});
    replica.idle.push_back(std::move(*context));
  }
  signals.rethrow();
  return std::move(results).value();
}

void Session::release_memory() {
  if (!lost_its_devices()) {
    for (Replica& replica : replicas_) {
      replica.idle.clear();
    }
  }
}

}  // namespace mini_infer::python
