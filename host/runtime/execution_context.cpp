#include "mini_infer/runtime/execution_context.h"

#include "host/core/text.h"
#include "host/runtime/state_binder.h"

namespace mini_infer {
namespace {

size_t place_of(std::string_view name, const Program::Places& places, const char* noun) {
  if (const auto found = places.find(name); found != places.end()) {
    return found->second;
  }
  const std::string names = join(places, ", ", [](const auto& each) { return each.first; });
  refuse("the model has no {} '{}' (it has {})", noun, name, names.empty() ? "none" : names);
}

bool is_set(const Datum& value) {
  const auto* tensor = std::get_if<Tensor>(&value);
  return tensor == nullptr || static_cast<bool>(*tensor);
}

// Many callers have no way to make a scalar, and give one element instead.
Datum as_declared(const TensorInfo& input, const Datum& value) {
  const auto* tensor = std::get_if<Tensor>(&value);
  if (input.has_rank && input.shape.empty() && tensor != nullptr && tensor->shape() == Shape{1}) {
    return Tensor::create(tensor->dtype(), {}, tensor->storage()).value();
  }
  return value;
}

// The sizes that the config asks a new context to reserve for, if it gives all of them.
std::optional<std::vector<int64_t>> largest_sizes(const Program& program) {
  std::vector<int64_t> sizes;
  for (const std::vector<Dim>& dims : program.input_dims) {
    for (const Dim dim : dims) {
      if (last_symbol(dim) < std::ssize(sizes)) {
        continue;
      }
      const auto range = program.config.dims.find(to_string(dim));
      if (range == program.config.dims.end() || range->second.max == 0) {
        return std::nullopt;
      }
      sizes.push_back(range->second.max);
    }
  }
  return sizes;
}

}  // namespace

struct ExecutionContext::Impl {
  explicit Impl(std::shared_ptr<const Program> planned)
      : program(std::move(planned)),
        resources(*program),
        inputs(program->inputs.size()),
        is_default(program->inputs.size()),
        wishes(program->outputs.size()) {}

  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { release_memory(); }

  void release_memory() {
    const DeviceBackend::Activation active(*program->backend, std::nothrow);
    const bool was_running = is_running;
    if (const Status status = attempt([&] { finish(); }); was_running && !status.ok()) {
      log(LogLevel::kError, "a run that nobody waited for has failed: " + status.message());
    }
    outputs.clear();
    drop_executors();
  }

  Executor& use_executor_of(const std::shared_ptr<const Program>& chosen) {
    Executor& wanted = executors.try_emplace(chosen, *chosen, resources).first->second;
    if (executor != nullptr && executor != &wanted) {
      executor->forget_inputs();
    }
    executor = &wanted;
    return wanted;
  }

  void drop_executors() {
    executor = nullptr;
    executors.clear();
  }

  // What is numbered by the plan's own steps and slots, such as a watcher's report or a state that
  // grows in place, cannot move to another program.
  std::shared_ptr<const Program> choose_program(bool is_watched) {
    const auto grows = [](const StatePair& pair) { return pair.growth.has_value(); };
    if (names_hold(*program, inputs) || is_watched ||
        (state && std::ranges::any_of(*state->state().pairs, grows))) {
      return program;
    }
    has_false_names = true;
    return program_for_inputs(program, inputs);
  }

  // Null is for a run without one.
  void use_state(const std::shared_ptr<StateData>& wanted) {
    if (resources.state == wanted.get()) {
      return;
    }
    if (state) {
      finish();
    }
    if (!wanted) {
      return;
    }

    if (wanted->program != program) {
      refuse("the state belongs to another plan");
    }
    for (const StatePair& pair : *wanted->pairs) {
      if (is_set(inputs[pair.input]) && !is_default[pair.input]) {
        refuse("the input '{}' comes from the state: set it there, or run without a state",
               program->inputs[pair.input].name);
      }
    }

    state.emplace(wanted);
    resources.state = wanted.get();
    for (const StatePair& pair : *wanted->pairs) {
      wishes[pair.output].is_in_state = true;
    }
  }

  void release_state() {
    if (!state) {
      return;
    }
    for (const StatePair& pair : *state->state().pairs) {
      inputs[pair.input] = Tensor();
      wishes[pair.output].is_in_state = false;
    }
    if (executor) {
      executor->forget_inputs();
    }
    resources.state = nullptr;
    state.reset();
  }

  void fill_defaults() {
    for (size_t index = 0; index < inputs.size(); ++index) {
      const TensorInfo& input = program->inputs[index];
      if (is_set(inputs[index])) {
        continue;
      }

      if (input.default_value) {
        inputs[index] = input.default_value->load().value();
        check_input(input, inputs[index], program->config.device);
        is_default[index] = true;
      } else if (input.kind == ValueKind::kOptional || input.kind == ValueKind::kOptionalSequence) {
        inputs[index] = Container{.kind = input.kind, .dtype = input.dtype, .is_absent = true};
      } else {
        refuse("the input '{}' is not set: it must be {}", input.name, to_string(input));
      }
    }
  }

  void queue_inputs(const std::shared_ptr<StateData>& its_state, bool is_watched) {
    resources.stream().check_fault();
    outputs.clear();
    use_state(its_state);
    resources.begin_run();

    if (state) {
      state->feed(inputs, resources);
    }
    fill_defaults();
    Executor& ready = use_executor_of(choose_program(is_watched));
    ready.read_sizes(inputs);

    ready.outputs().lend(wishes, inputs);
    if (state) {
      state->lend(ready, inputs);
    }
    ready.place_inputs(inputs);
  }

  void queue_outputs() {
    if (state) {
      state->collect(*executor);
    }
    executor->outputs().deliver(wishes, inputs, outputs_on_device, outputs);
  }

  void queue_run(const std::shared_ptr<StateData>& its_state, StepWatcher* watcher = nullptr) {
    queue_inputs(its_state, watcher != nullptr);
    executor->run_steps(watcher);
    queue_outputs();
  }

  void finish() {
    is_running = false;
    resources.finish_runs();
    if (state) {
      state->commit();
      release_state();
    }
  }

  // Exporters often leave a state's batch without a name, so only the model can refuse a 0 there.
  template <class Body>
  Status attempt_with(const std::shared_ptr<StateData>& its_state, const Body& body) {
    const Status first = attempt(body);
    if (first.code() != StatusCode::kInvalidArgument || !std::exchange(may_lack_batch, false)) {
      return first;
    }

    const Status second = attempt([&] {
      use_state(its_state);
      state->assume_unnamed_batch();
      body();
    });
    return second.ok() ? second : first;
  }

  Status execute(const std::shared_ptr<StateData>& its_state) {
    return attempt_with(its_state, [&] {
      queue_run(its_state);
      finish();
    });
  }

  Status execute_async(void* native_stream, const std::shared_ptr<StateData>& its_state) {
    return attempt_with(its_state, [&] {
      Stream& stream = resources.stream();
      stream.wait_for_native(native_stream);
      queue_run(its_state);

      // The caller may read the outputs without ever asking us how the run went.
      for (const Datum& output : outputs) {
        if (const auto* tensor = std::get_if<Tensor>(&output); tensor != nullptr && *tensor) {
          stream.spoil_on_fault(tensor->data(), tensor->bytes());
        }
      }
      stream.make_native_wait(native_stream);
      stream.check_fault();
      is_running = true;
    });
  }

  // After a failure, nothing may still be running, and no output is half there.
  template <class Body>
  decltype(capture(std::declval<Body>())) attempt(const Body& body) {
    return capture([&] {
      has_false_names = false;
      const auto active = program->backend->activate();
      try {
        return body();
      } catch (...) {
        throw Error(clean_up_after(current_status()));
      }
    });
  }

  Status clean_up_after(Status failure) {
    resources.stream().drain();
    is_running = false;
    outputs.clear();

    if (has_false_names && failure.code() != StatusCode::kCancelled) {
      failure = {failure.code(),
                 fmt::format("{}: {}", describe_disagreement(*program, inputs), failure.message())};
    }

    may_lack_batch = state && state->could_assume_unnamed_batch();
    if (state) {
      failure = {failure.code(), failure.message() + state->describe_empty_starts()};
      state->roll_back(failure);
      release_state();
    }

    // What was kept for earlier shapes must not stand in the next run's way.
    if (failure.code() == StatusCode::kOutOfMemory) {
      drop_executors();
    }
    return failure;
  }

  std::shared_ptr<const Program> program;
  ContextResources resources;

  // For the plan's program, and for any that inputs have needed in its place.
  std::map<std::shared_ptr<const Program>, Executor> executors;
  Executor* executor = nullptr;  // The last run's.

  std::optional<StateBinder> state;  // Until its runs have been waited for.

  std::vector<Datum> inputs;
  std::vector<bool> is_default;
  std::vector<OutputWish> wishes;
  std::vector<Datum> outputs;
  bool outputs_on_device = false;
  bool is_running = false;       // Since execute_async, until its outcome has been told.
  bool has_false_names = false;  // This run's inputs give one name two sizes.
  bool may_lack_batch = false;   // Of the last run that failed.
};

ExecutionContext::ExecutionContext(std::shared_ptr<const Program> program)
    : impl_(std::make_unique<Impl>(std::move(program))) {
  const auto active = impl_->program->backend->activate();
  Executor& executor = impl_->use_executor_of(impl_->program);
  if (const auto sizes = largest_sizes(*impl_->program)) {
    executor.reserve(*sizes);
  }
}

ExecutionContext::ExecutionContext(ExecutionContext&& other) noexcept = default;
ExecutionContext& ExecutionContext::operator=(ExecutionContext&& other) noexcept = default;
ExecutionContext::~ExecutionContext() = default;

Status ExecutionContext::set_input(std::string_view name, const Datum& value) {
  return capture([&] {
    const Program& program = *impl_->program;
    const size_t index = place_of(name, program.input_places, "input");
    Datum fitted = as_declared(program.inputs[index], value);
    check_input(program.inputs[index], fitted, program.config.device);
    impl_->inputs[index] = std::move(fitted);
    impl_->is_default[index] = false;
  });
}

void ExecutionContext::reset_inputs() {
  std::fill(impl_->inputs.begin(), impl_->inputs.end(), Tensor());
  if (impl_->executor) {
    impl_->executor->forget_inputs();
  }
}

Status ExecutionContext::bind_output(std::string_view name, const Tensor& tensor) {
  return capture([&] {
    const Program& program = *impl_->program;
    const size_t index = place_of(name, program.output_places, "output");
    if (!tensor.device().is_cpu() && tensor.device() != program.config.device) {
      refuse("the output '{}' cannot be bound to a tensor on {}, since the plan is for {}", name,
             tensor.device().to_string(), program.config.device.to_string());
    }
    impl_->wishes[index].bound = tensor;
  });
}

void ExecutionContext::keep_outputs_on_device(bool keep) {
  impl_->outputs_on_device = keep && !impl_->program->config.device.is_cpu();
}

void ExecutionContext::set_cancellation(std::function<bool()> is_cancelled) {
  impl_->resources.is_cancelled = std::move(is_cancelled);
}

Status ExecutionContext::execute() {
  return impl_->execute(nullptr);
}

Status ExecutionContext::execute(State& state) {
  return impl_->execute(state.data_);
}

Status ExecutionContext::execute_async(void* native_stream) {
  return impl_->execute_async(native_stream, nullptr);
}

Status ExecutionContext::execute_async(void* native_stream, State& state) {
  return impl_->execute_async(native_stream, state.data_);
}

Status ExecutionContext::synchronize() {
  return impl_->attempt([&] { impl_->finish(); });
}

Result<RunTimes> ExecutionContext::execute_timed(bool each_step) {
  return impl_->attempt([&] {
    Stream& stream = impl_->resources.stream();
    StepTimer timer(impl_->program, stream);

    impl_->queue_inputs(nullptr, each_step);
    const Stream::Object start = stream.record_event();
    impl_->executor->run_steps(each_step ? &timer : nullptr);
    const Stream::Object stop = stream.record_event();
    impl_->queue_outputs();
    impl_->finish();

    if (each_step) {
      timer.add_run(*impl_->executor);
    }
    RunTimes times = timer.times();
    times.seconds = stream.seconds_between(start, stop);
    return times;
  });
}

Status ExecutionContext::execute_observed(const StepObserver& observer) {
  return impl_->attempt([&] {
    StepReader reader(*impl_->program, impl_->resources, observer);
    impl_->queue_run(nullptr, &reader);
    impl_->finish();
  });
}

Result<Datum> ExecutionContext::output_value(std::string_view name) const {
  return capture([&] {
    const size_t index = place_of(name, impl_->program->output_places, "output");
    if (impl_->is_running) {
      impl_->attempt([&] { impl_->resources.stream().check_fault(); }).check();
    }
    if (index >= impl_->outputs.size()) {
      refuse("the output '{}' was asked for before a run had succeeded", name);
    }
    if (!is_set(impl_->outputs[index])) {
      refuse("the output '{}' has gone into the state: read it from there", name);
    }
    return impl_->outputs[index];
  });
}

Result<Tensor> ExecutionContext::output(std::string_view name) const {
  return capture([&] {
    Datum value = output_value(name).value();
    if (!std::holds_alternative<Tensor>(value)) {
      refuse("the output '{}' is a sequence or an optional: read it with output_value", name);
    }
    return std::get<Tensor>(std::move(value));
  });
}

RunReport ExecutionContext::last_run() const {
  return impl_->resources.report;
}

void ExecutionContext::release_memory() {
  impl_->release_memory();
}

}  // namespace mini_infer
