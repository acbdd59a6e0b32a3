#include "frontends/python/running.h"

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "frontends/python/devices.h"
#include "frontends/python/unlocked.h"
#include "host/core/error.h"

namespace mini_infer::python {
namespace {

namespace nb = nanobind;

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

bool has_device_tensor(const Feed& feed) {
  return std::ranges::any_of(feed, [](const auto& input) {
    const auto* tensor = std::get_if<Tensor>(&input.second);
    return tensor != nullptr && !tensor->device().is_cpu();
  });
}

}  // namespace

Session open_session(const RunConfig& config, std::optional<std::string> bytes) {
  if (config.log_level) {
    set_log_level(*config.log_level);
  }

  Session session = [&] {
    const Unlocked unlocked;
    return (bytes ? Session::open(OnnxParser::parse_bytes(std::move(*bytes)).value(), config)
                  : Session::open(config))
        .value();
  }();

  for (const InferencePlan& plan : session.replicas()) {
    remember_backend(plan.backend());
  }
  return session;
}

std::vector<Datum> run_session(const Session& session, std::vector<std::string> outputs, Feed feed,
                               bool keep_on_device, const StopFlag* stop, State* state) {
  SignalWatch signals;
  Session::Request request{.inputs = std::move(feed),
                           .outputs = std::move(outputs),
                           .state = state,
                           .keeps_outputs_on_device = keep_on_device,
                           .is_cancelled = [&] {
                             return (stop != nullptr && stop->is_set) || Unlocked::is_exiting() ||
                                    signals.was_interrupted();
                           }};
  if (keep_on_device || has_device_tensor(request.inputs)) {
    request.after = {"cuda", kDlpackStream};
  }

  Result<Session::Response> response = [&] {
    const Unlocked unlocked;
    return session.run(request);
  }();
  signals.rethrow();
  return std::move(response).value().outputs;
}

}  // namespace mini_infer::python
