#include "mini_infer/runtime/execution_context.h"

#include "host/core/text.h"
#include "host/runtime/context_runner.h"

namespace mini_infer {
namespace {

size_t place_of(std::string_view name, const Program::Places& places, const char* noun) {
  if (const auto found = places.find(name); found != places.end()) {
    return found->second;
  }
  const std::string names = join(places, ", ", [](const auto& each) { return each.first; });
  refuse("the model has no {} '{}' (it has {})", noun, name, names.empty() ? "none" : names);
}

// Many callers have no way to make a scalar, and give one element instead.
Datum as_declared(const TensorInfo& input, const Datum& value) {
  const auto* tensor = std::get_if<Tensor>(&value);
  if (input.has_rank && input.shape.empty() && tensor != nullptr && tensor->shape() == Shape{1}) {
    return Tensor::create(tensor->dtype(), {}, tensor->storage()).value();
  }
  return value;
}

}  // namespace

ExecutionContext::ExecutionContext(std::shared_ptr<const Program> program)
    : runner_(std::make_unique<ContextRunner>(std::move(program))) {
  runner_->reserve_for_config();
}

ExecutionContext::ExecutionContext(ExecutionContext&& other) noexcept = default;
ExecutionContext& ExecutionContext::operator=(ExecutionContext&& other) noexcept = default;
ExecutionContext::~ExecutionContext() = default;

Status ExecutionContext::set_input(std::string_view name, const Datum& value) {
  return capture([&] {
    const Program& program = runner_->program();
    const size_t index = place_of(name, program.input_places, "input");
    Datum fitted = as_declared(program.inputs[index], value);
    check_input(program.inputs[index], fitted, program.config.device);
    runner_->set_input(index, std::move(fitted));
  });
}

void ExecutionContext::reset_inputs() {
  runner_->reset_inputs();
}

Status ExecutionContext::bind_output(std::string_view name, const Tensor& tensor) {
  return capture([&] {
    const Program& program = runner_->program();
    const size_t index = place_of(name, program.output_places, "output");
    if (!tensor.device().is_cpu() && tensor.device() != program.config.device) {
      refuse("the output '{}' cannot be bound to a tensor on {}, since the plan is for {}", name,
             tensor.device().to_string(), program.config.device.to_string());
    }
    if (tensor.dtype() == DataType::kString) {
      refuse("the output '{}' cannot be bound to strings, whose text needs room of its own", name);
    }
    runner_->bind_output(index, tensor);
  });
}

void ExecutionContext::keep_outputs_on_device(bool keep) {
  runner_->keep_outputs_on_device(keep && !runner_->program().config.device.is_cpu());
}

void ExecutionContext::set_cancellation(std::function<bool()> is_cancelled) {
  runner_->resources().is_cancelled = std::move(is_cancelled);
}

Status ExecutionContext::execute() {
  return runner_->execute(nullptr);
}

Status ExecutionContext::execute(State& state) {
  return runner_->execute(state.data_);
}

Status ExecutionContext::execute_async(void* native_stream) {
  return runner_->execute_async(native_stream, nullptr);
}

Status ExecutionContext::execute_async(void* native_stream, State& state) {
  return runner_->execute_async(native_stream, state.data_);
}

Status ExecutionContext::synchronize() {
  return runner_->synchronize();
}

Result<RunTimes> ExecutionContext::execute_timed(bool each_step) {
  return runner_->execute_timed(each_step);
}

Status ExecutionContext::execute_observed(const StepObserver& observer) {
  return runner_->execute_observed(observer);
}

Result<Datum> ExecutionContext::output_value(std::string_view name) const {
  return capture([&]() -> Datum {
    return runner_->output(place_of(name, runner_->program().output_places, "output"));
  });
}

Result<Tensor> ExecutionContext::output(std::string_view name) const {
  return capture([&] {
    Datum value = output_value(name).value();
    if (!std::holds_alternative<Tensor>(value)) {
      refuse("the output '{}' is a sequence, an optional or a map: read it with output_value",
             name);
    }
    return std::get<Tensor>(std::move(value));
  });
}

RunReport ExecutionContext::last_run() const {
  return runner_->resources().report;
}

void ExecutionContext::release_memory() {
  runner_->release_memory();
}

}  // namespace mini_infer
