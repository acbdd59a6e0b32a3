#include "mini_infer/session.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <tuple>

#include "host/core/error.h"
#include "host/core/fork_safe_mutex.h"
#include "mini_infer/importers/onnx_parser.h"
#include "mini_infer/plan_file.h"

namespace mini_infer {
namespace {

struct Replica {
  InferencePlan plan;
  Device device;
  std::vector<ExecutionContext> idle;
  int running = 0;
};

std::optional<Device> device_of_tensors(const Session::Request& request) {
  for (const auto& input : request.inputs) {
    const auto* tensor = std::get_if<Tensor>(&input.second);
    if (tensor != nullptr && !tensor->device().is_cpu()) {
      return tensor->device();
    }
  }
  for (const auto& output : request.bound_outputs) {
    if (!output.second.device().is_cpu()) {
      return output.second.device();
    }
  }
  return std::nullopt;
}

void prepare(ExecutionContext& context, const Session::Request& request) {
  for (const auto& [name, value] : request.inputs) {
    context.set_input(name, value).check();
  }
  for (const auto& [name, tensor] : request.bound_outputs) {
    context.bind_output(name, tensor).check();
  }
  context.keep_outputs_on_device(request.keeps_outputs_on_device);
  context.set_cancellation(request.is_cancelled);
}

void execute(ExecutionContext& context, const Session::Request& request, const Device& device) {
  State* state = request.state;
  if (!request.after || request.after->device_type != device.type) {
    (state != nullptr ? context.execute(*state) : context.execute()).check();
    return;
  }

  void* stream = request.after->handle;
  (state != nullptr ? context.execute_async(stream, *state) : context.execute_async(stream))
      .check();
  context.synchronize().check();
}

std::vector<Datum> fetch_outputs(const ExecutionContext& context, const Session::Request& request,
                                 const InferencePlan& plan) {
  const auto is_in_state = [&](const std::string& name) {
    return request.state != nullptr && request.state->takes_output(name);
  };

  std::vector<Datum> outputs;
  outputs.reserve(request.outputs.size());
  for (const std::string& name : request.outputs) {
    outputs.push_back(is_in_state(name) ? Datum(request.state->get(name).value())
                                        : context.output_value(name).value());
  }
  if (request.outputs.empty()) {
    for (const TensorInfo& output : plan.outputs()) {
      if (!is_in_state(output.name)) {
        outputs.push_back(context.output_value(output.name).value());
      }
    }
  }
  return outputs;
}

// Once it has run, the state has moved on, so a wrong name must be found before.
void check_output_names(const Session::Request& request, const InferencePlan& plan) {
  for (const std::string& name : request.outputs) {
    if (std::ranges::find(plan.outputs(), name, &TensorInfo::name) == plan.outputs().end()) {
      refuse("the model has no output '{}'", name);
    }
  }
}

}  // namespace

struct Session::Impl {
  // A context, for as long as one run needs it.
  class Lease {
   public:
    Lease(Impl& session, const Request& request) : session_(session), request_(request) {
      const std::scoped_lock lock(session.mutex);
      replica_ = &session.choose_replica(request);
      ++replica_->running;
      if (!replica_->idle.empty()) {
        context_ = std::move(replica_->idle.back());
        replica_->idle.pop_back();
      }
    }

    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    ~Lease() {
      if (context_) {
        context_->reset_inputs();
        context_->set_cancellation({});

        // Only a name that was never bound can fail here.
        for (const auto& output : request_.bound_outputs) {
          std::ignore = context_->bind_output(output.first, Tensor());
        }
      }

      const std::scoped_lock lock(session_.mutex);
      --replica_->running;
      if (context_) {
        replica_->idle.push_back(std::move(*context_));
      }
    }

    const Replica& replica() const { return *replica_; }

    ExecutionContext& context() {
      if (!context_) {
        context_ = replica_->plan.create_context().value();
      }
      return *context_;
    }

   private:
    Impl& session_;
    const Request& request_;
    Replica* replica_ = nullptr;
    std::optional<ExecutionContext> context_;
  };

  // Those with as little to do take turns.
  Replica& choose_replica(const Request& request) {
    const std::optional<Device> wanted = device_of_tensors(request);
    const auto burden = [&](const Replica& replica) {
      const bool lacks_state = request.state != nullptr && !replica.plan.owns(*request.state);
      return std::tuple(lacks_state, wanted && replica.device != *wanted, replica.running);
    };

    Replica* best = &replicas[runs++ % replicas.size()];
    for (Replica& replica : replicas) {
      if (burden(replica) < burden(*best)) {
        best = &replica;
      }
    }
    return *best;
  }

  // After a fork the parent still owns them, and a driver may hang on any call from the child.
  bool has_lost_its_devices() const {
    const auto is_cpu = [](const Replica& replica) { return replica.device.is_cpu(); };
    return !std::ranges::all_of(replicas, is_cpu) && getpid() != process;
  }

  ~Impl() {
    if (has_lost_its_devices()) {
      // NOLINTNEXTLINE(bugprone-unused-return-value)
      new (std::nothrow) std::vector<Replica>(std::move(replicas));
    }
  }

  ForkSafeMutex mutex;  // For the replicas' contexts and counts.
  std::vector<Replica> replicas;
  size_t runs = 0;
  std::atomic<size_t> states = 0;
  ModelInfo info;
  pid_t process = getpid();
};

Result<Session> Session::open(const RunConfig& config) {
  return capture([&] {
    if (is_on_the_hub(config.model)) {
      refuse("{}: is on the hub: call RunConfig::fetch_from_hub first", config.model);
    }
    if (!PlanFile::is_plan_file(config.model)) {
      return open(OnnxParser::parse_file(config.model).value(), config).value();
    }

    const PlanFile file = PlanFile::open(config.model).value();
    std::vector<InferencePlan> plans;
    for (const EngineConfig& engine : config.replicas()) {
      plans.push_back(file.load(engine, PluginRegistry::load(engine).value()).value());
    }
    return Session(plans, file.interface().info);
  });
}

Result<Session> Session::open(const Graph& graph, const RunConfig& config) {
  return capture([&] {
    std::vector<InferencePlan> plans;
    for (const EngineConfig& engine : config.replicas()) {
      plans.push_back(InferencePlan::build(graph, engine).value());
    }
    return Session(plans, graph.info);
  });
}

Session::Session(const std::vector<InferencePlan>& replicas, ModelInfo info)
    : impl_(std::make_unique<Impl>()) {
  if (replicas.empty()) {
    refuse("a session needs at least one plan");
  }
  for (const InferencePlan& plan : replicas) {
    impl_->replicas.push_back({plan, plan.backend()->device()});
  }
  impl_->info = std::move(info);
}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

Result<Session::Response> Session::run(const Request& request) const {
  return capture([&] {
    if (impl_->has_lost_its_devices()) {
      fail(StatusCode::kBackend,
           "a session on {} cannot run after a fork: start processes with the 'spawn' method, and "
           "pass them the session or its model",
           impl_->replicas.front().device.to_string());
    }
    if (request.state != nullptr) {
      check_output_names(request, plan());
    }
    if (request.times_each_step && (request.state != nullptr || request.after)) {
      refuse("a run whose steps are timed cannot have a state, or come after a stream");
    }

    Impl::Lease lease(*impl_, request);
    const Replica& replica = lease.replica();
    ExecutionContext& context = lease.context();
    Response response{.device = replica.device};

    prepare(context, request);
    if (request.times_each_step) {
      response.times = context.execute_timed(/*each_step=*/true).value();
      response.steps = replica.plan.steps();
    } else {
      execute(context, request, replica.device);
    }
    response.outputs = fetch_outputs(context, request, replica.plan);
    response.report = context.last_run();
    return response;
  });
}

State Session::create_state() const {
  return impl_->replicas[impl_->states++ % impl_->replicas.size()].plan.create_state();
}

void Session::release_memory() const {
  if (impl_->has_lost_its_devices()) {
    return;
  }
  for (Replica& replica : impl_->replicas) {
    // Freeing may wait for the device, so it is done once the lock is let go.
    std::vector<ExecutionContext> idle;
    const std::scoped_lock lock(impl_->mutex);
    idle.swap(replica.idle);
  }
}

const InferencePlan& Session::plan() const {
  return impl_->replicas.front().plan;
}

std::vector<InferencePlan> Session::replicas() const {
  std::vector<InferencePlan> plans;
  plans.reserve(impl_->replicas.size());
  for (const Replica& replica : impl_->replicas) {
    plans.push_back(replica.plan);
  }
  return plans;
}

const ModelInfo& Session::info() const {
  return impl_->info;
}

}  // namespace mini_infer
