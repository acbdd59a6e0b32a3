#include "host/runtime/control_runner.h"

#include "host/runtime/input_binder.h"
#include "host/runtime/late_step.h"

namespace mini_infer {
namespace {

Tensor filled_like(const TensorInfo& input, int64_t value) {
  return tensor_of_elements(input.dtype, Shape(input.shape.size(), 1), {value});
}

int64_t size_along(const Tensor& tensor, int axis) {
  if (axis < 0 || axis >= std::ssize(tensor.shape())) {
    refuse("it scans axis {} of {}", axis, to_string(tensor.shape()));
  }
  return tensor.shape()[axis];
}

// A plan file's word for what a body returns is not checked when the file is read.
void check_result(const Slot& slot, const Datum& value) {
  if (slot.boxed_type && !slot.boxed_type->is_container()) {
    return;
  }

  const TensorInfo planned{.dtype = slot.representation.dtype,
                           .kind = slot.boxed_type ? slot.boxed_type->kind : ValueKind::kTensor,
                           .has_rank = false};
  if (!suits(planned, value)) {
    refuse("its output '{}' is not the {} that the plan expects", slot.name, to_string(planned));
  }
}

// What planning, or else the model, says of one of a body's outputs.
TensorInfo expected_output(const Body& body, size_t output) {
  const Body::Planned planned = body.program();
  if (planned.ok()) {
    return planned.value()->outputs[output];
  }
  const std::vector<TensorInfo>& declared = body.graph().declared_outputs;
  const auto found = std::ranges::find(declared, body.graph().outputs[output], &TensorInfo::name);
  return found != declared.end() ? *found : TensorInfo();
}

}  // namespace

ControlRunner::ControlRunner(Frame& frame, const Step& step)
    : frame_(frame), step_(step), control_(*step.late->node.control) {
  for (const auto& body : control_.bodies) {
    bodies_.emplace_back(*body, frame.resources);
  }
}

void ControlRunner::run(StepWatcher* watcher) {
  watcher_ = watcher;
  Evaluator evaluate = frame_.evaluator();
  Values inputs;
  for (const int slot : step_.inputs) {
    inputs.push_back(slot != kNoSlot ? frame_.datum_of(slot, evaluate) : Tensor());
  }

  Values results;
  switch (control_.kind) {
    case Control::Kind::kIf:
      results = run_if(std::move(inputs));
      break;
    case Control::Kind::kLoop:
      results = run_loop(std::move(inputs));
      break;
    case Control::Kind::kScan:
      results =
          control_.is_batched ? run_batched_scan(std::move(inputs)) : run_scan(std::move(inputs));
      break;
    case Control::Kind::kRest:
      results = bodies_[0].call(inputs, watcher_);
      break;
  }

  for (int output = 0; output < std::ssize(step_.outputs); ++output) {
    if (step_.outputs[output] != kNoSlot) {
      keep(output, results[output]);
    }
  }
}

ControlRunner::Values ControlRunner::run_if(Values inputs) {
  const bool holds = scalar_of<bool>(inputs[0], "condition");
  inputs.erase(inputs.begin());
  return bodies_[holds ? 0 : 1].call(inputs, watcher_);
}

ControlRunner::Values ControlRunner::run_loop(Values inputs) {
  const int64_t limit =
      step_.inputs[0] != kNoSlot ? scalar_of<int64_t>(inputs[0], "trip count") : INT64_MAX;
  bool goes_on = step_.inputs[1] == kNoSlot || scalar_of<bool>(inputs[1], "condition");

  // The node's inputs are laid out as the body's are.
  const Signature& signature = control_.bodies[0]->signature();
  const std::span<Datum> carried = std::span(inputs).subspan(2, control_.carried_count);
  inputs[0] = filled_like(signature[0], 0);
  inputs[1] = filled_like(signature[1], 1);

  std::vector<Stack> stacks(control_.stacked.size(), Stack(frame_.resources.budget()));
  for (int64_t turn = 0; turn < limit && goes_on; ++turn) {
    std::get<Tensor>(inputs[0]).elements<int64_t>()[0] = turn;
    Values results = bodies_[0].call(inputs, watcher_);
    goes_on = scalar_of<bool>(results[0], "body's condition");
    take_turn(std::span(results).subspan(1), carried, stacks);
  }

  Values results(carried.begin(), carried.end());
  for (const Stack& stack : stacks) {
    const size_t output = results.size();
    results.push_back(stack.empty() ? empty_stack(output, output + 1, {}) : stack.finish({}));
  }
  return results;
}

ControlRunner::Values ControlRunner::run_scan(Values inputs, std::optional<int64_t> length) {
  const std::span<Datum> carried = std::span(inputs).first(control_.carried_count);
  const std::span<Datum> slices =
      std::span(inputs).subspan(carried.size(), control_.scanned.size());

  std::vector<Tensor> sources;
  int64_t turns = 0;
  for (size_t index = 0; index < slices.size(); ++index) {
    const int64_t size =
        size_along(sources.emplace_back(on_host(slices[index])), control_.scanned[index].axis);
    if (index > 0 && size != turns) {
      refuse("its scanned inputs have {} and {} slices", turns, size);
    }
    turns = size;
  }
  if (length && (*length < 1 || *length > turns)) {
    refuse("a sequence's length is {}, but must be from 1 to {}", *length, turns);
  }

  std::vector<Stack> stacks(control_.stacked.size(), Stack(frame_.resources.budget()));
  for (int64_t turn = 0; turn < length.value_or(turns); ++turn) {
    for (size_t index = 0; index < slices.size(); ++index) {
      const auto [axis, reversed] = control_.scanned[index];
      slices[index] =
          slice_of(sources[index], axis, reversed ? length.value_or(turns) - 1 - turn : turn);
    }
    take_turn(bodies_[0].call(inputs, watcher_), carried, stacks);
  }

  Values results(carried.begin(), carried.end());
  for (size_t index = 0; index < stacks.size(); ++index) {
    const Control::Axis along = control_.stacked[index];
    results.push_back(turns == 0 ? empty_stack(results.size(), results.size(), along)
                                 : stacks[index].finish(along, turns));
  }
  return results;
}

ControlRunner::Values ControlRunner::run_batched_scan(Values inputs) {
  const Tensor lengths = step_.inputs[0] != kNoSlot ? on_host(inputs[0]) : Tensor();
  inputs.erase(inputs.begin());

  std::vector<Tensor> batches;
  while (batches.size() < control_.carried_count + control_.scanned.size()) {
    batches.push_back(on_host(inputs[batches.size()]));
  }
  const int64_t batch_size = size_along(batches[0], 0);
  const auto has_other_size = [&](const Tensor& each) { return size_along(each, 0) != batch_size; };
  if (batch_size == 0 || std::any_of(batches.begin(), batches.end(), has_other_size) ||
      (lengths && lengths.shape() != Shape{batch_size})) {
    refuse("its inputs must all have the same batch size, which is not 0");
  }

  std::vector<Stack> stacks(control_.carried_count + control_.stacked.size(),
                            Stack(frame_.resources.budget()));
  for (int64_t item = 0; item < batch_size; ++item) {
    for (size_t index = 0; index < batches.size(); ++index) {
      inputs[index] = slice_of(batches[index], 0, item);
    }
    const auto length = lengths ? std::optional(lengths.elements<int64_t>()[item]) : std::nullopt;
    take_turn(run_scan(inputs, length), {}, stacks);
  }

  Values results;
  for (const Stack& stack : stacks) {
    results.push_back(stack.finish({}));
  }
  return results;
}

void ControlRunner::take_turn(std::span<const Datum> results, std::span<Datum> carried,
                              std::vector<Stack>& stacks) {
  std::copy_n(results.begin(), carried.size(), carried.begin());
  for (size_t index = 0; index < stacks.size(); ++index) {
    stacks[index].push(on_host(results[carried.size() + index]));
  }
}

// With no turn to give its slices' shape, it has the sizes that planning or the model could tell.
// Any other is 0.
Tensor ControlRunner::empty_stack(size_t output, size_t body_output, Control::Axis along) {
  const bool is_read = output < step_.outputs.size() && step_.outputs[output] != kNoSlot;
  const TensorInfo slice = expected_output(*control_.bodies[0], body_output);
  if (slice.dtype == DataType::kUndefined && is_read) {
    refuse("it takes no turn, and its body declares no type for '{}'",
           control_.bodies[0]->graph().outputs[body_output]);
  }

  Shape shape;
  for (const Extent& extent : slice.shape) {
    const auto* size = std::get_if<int64_t>(&extent);
    shape.push_back(size != nullptr ? *size : 0);
  }
  shape.insert(shape.begin() + (slice.has_rank ? checked_axis(along.axis, shape.size() + 1) : 0),
               0);

  if (is_read) {
    const std::span<const Dim> dims = frame_.program.slots[step_.outputs[output]].dims;
    const std::vector<Dim>& late = step_.late->node.late_dims;
    const size_t batch_axes = control_.is_batched ? 1 : 0;
    for (size_t axis = batch_axes; axis < dims.size(); ++axis) {
      if (std::ranges::find(late, dims[axis]) == late.end()) {
        shape.at(axis - batch_axes) = frame_.evaluator()(dims[axis]);
      }
    }
  }
  return Tensor::create(slice.dtype != DataType::kUndefined ? slice.dtype : DataType::kBool, shape)
      .value();
}

Tensor ControlRunner::on_host(const Datum& value) {
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr) {
    refuse("a sequence or an optional stands where a tensor must");
  }
  if (!is_on_device(tensor->storage())) {
    return *tensor;
  }

  Tensor copy = Tensor::create(tensor->dtype(), tensor->shape()).value();
  frame_.resources.copy(copy.storage(), tensor->storage(), tensor->bytes());
  frame_.resources.stream().synchronize();
  return copy;
}

template <class T>
T ControlRunner::scalar_of(const Datum& value, const char* role) {
  const Tensor tensor = on_host(value);
  if (tensor.dtype() != sdk::kDataTypeOf<T> || tensor.size() != 1) {
    refuse("its {} must be one {}, but is {}{}", role, name_of(sdk::kDataTypeOf<T>),
           name_of(tensor.dtype()), to_string(tensor.shape()));
  }
  if constexpr (std::is_same_v<T, bool>) {
    // NumPy takes any byte but 0 for true, and C++ only 1.
    return *static_cast<const uint8_t*>(tensor.data()) != 0;
  } else {
    return tensor.elements<T>()[0];
  }
}

// A tensor is copied: it may be an input or a weight, which must not reach the user as an output.
void ControlRunner::keep(int output, const Datum& value) {
  const int index = step_.outputs[output];
  const Slot& slot = frame_.program.slots[index];
  const auto* tensor = std::get_if<Tensor>(&value);
  check_result(slot, value);
  if (tensor == nullptr) {
    frame_.box(index, value);
    return;
  }

  ContextResources& resources = frame_.resources;
  const bool on_device = slot.representation.on_device;
  const Storage& copy = frame_.buffer(index).acquire(resources, tensor->bytes(), on_device);
  resources.copy(copy, tensor->storage(), tensor->bytes());
  resources.stream().synchronize();

  if (slot.boxed_type) {
    frame_.box(index, Tensor::create(tensor->dtype(), tensor->shape(), copy).value());
  } else {
    bind_late_dims(frame_, step_, output, tensor->shape());
    frame_.hold(index, copy);
  }
}

}  // namespace mini_infer
