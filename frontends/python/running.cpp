#include "frontends/python/running.h"

#include <algorithm>
#include <bit>

#include "frontends/python/devices.h"
#include "frontends/python/signal_watch.h"
#include "frontends/python/unlocked.h"
#include "host/core/error.h"

namespace mini_infer::python {
namespace {

bool shares_device_memory(const Session::Request& request) {
  const auto is_device_input = [](const auto& input) {
    const auto* tensor = std::get_if<Tensor>(&input.second);
    return tensor != nullptr && !tensor->device().is_cpu();
  };
  const auto is_device_output = [](const auto& output) { return !output.second.device().is_cpu(); };

  return request.keeps_outputs_on_device || std::ranges::any_of(request.inputs, is_device_input) ||
         std::ranges::any_of(request.bound_outputs, is_device_output);
}

// A context holds on to its last outputs, and must not keep Python's arrays alive through them.
Tensor without_owner(const Tensor& tensor) {
  return Tensor::create(tensor.dtype(), tensor.shape(),
                        Storage::borrow(tensor.data(), tensor.bytes(), tensor.device()))
      .value();
}

void add_extras(const RunExtras& extras, Session::Request& request) {
  for (const auto& [name, tensor] : extras.bound_outputs) {
    request.bound_outputs.emplace_back(name, without_owner(tensor));
  }
  if (extras.cuda_stream) {
    request.after = {"cuda", std::bit_cast<void*>(*extras.cuda_stream)};
  }
  request.times_each_step = extras.times_each_step;
}

}  // namespace

Session open_session(const RunConfig& config, const Graph* graph) {
  if (config.log_level) {
    set_log_level(*config.log_level);
  }

  Session session = [&] {
    const Unlocked unlocked;
    return (graph != nullptr ? Session::open(*graph, config) : Session::open(config)).value();
  }();

  for (const InferencePlan& plan : session.replicas()) {
    remember_backend(plan.backend());
  }
  return session;
}

std::vector<Datum> run_session(const Session& session, std::vector<std::string> outputs, Feed feed,
                               bool keep_on_device, const StopFlag* stop, State* state,
                               RunExtras* extras) {
  SignalWatch signals;
  Session::Request request{.inputs = std::move(feed),
                           .outputs = std::move(outputs),
                           .state = state,
                           .keeps_outputs_on_device = keep_on_device,
                           .is_cancelled = [&] {
                             return (stop != nullptr && stop->is_set) || Unlocked::is_exiting() ||
                                    signals.was_interrupted();
                           }};
  if (extras != nullptr) {
    add_extras(*extras, request);
  }
  if (!request.after && !request.times_each_step && shares_device_memory(request)) {
    request.after = {"cuda", kDlpackStream};
  }

  Result<Session::Response> result = [&] {
    const Unlocked unlocked;
    return session.run(request);
  }();
  signals.rethrow();

  Session::Response response = std::move(result).value();
  if (request.times_each_step) {
    extras->steps = std::move(response.steps);
    extras->times = std::move(response.times);
  }
  return std::move(response.outputs);
}

}  // namespace mini_infer::python
