#include "host/runtime/body_runner.h"

namespace mini_infer {
namespace {

// A tensor of late rank is accepted by a model's input, but is the very thing to plan a body for.
// A container's items are not visited, since every turn of a loop asks this.
bool is_planned_for(const TensorInfo& input, const Datum& value) {
  const auto* container = std::get_if<Container>(&value);
  if (container == nullptr) {
    return input.has_rank && suits(input, value);
  }
  return container->kind == input.kind && container->dtype == input.dtype &&
         (!input.has_rank || is_map(input.kind) || container->items.empty() ||
          container->items.common_rank() == input.shape.size());
}

TensorInfo most_general(std::string name, const Datum& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    return {std::move(name), tensor->dtype(), std::vector<Extent>(tensor->shape().size(), "")};
  }
  const auto& container = std::get<Container>(value);
  return {
      .name = std::move(name), .dtype = container.dtype, .kind = container.kind, .has_rank = false};
}

Signature with_exact_sizes(Signature signature, const std::vector<Datum>& inputs, bool of_floats) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    const auto* tensor = std::get_if<Tensor>(&inputs[index]);
    if (tensor != nullptr && is_float(tensor->dtype()) == of_floats) {
      signature[index].shape.assign(tensor->shape().begin(), tensor->shape().end());
    }
  }
  return signature;
}

std::shared_ptr<const Program> plan_for(const Body& body, const std::vector<Datum>& inputs) {
  Signature signature = body.signature();
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!is_planned_for(signature[index], inputs[index])) {
      signature[index] = most_general(signature[index].name, inputs[index]);
    }
  }
  signature = without_false_names(std::move(signature), inputs);

  // A rank may depend on a size, mostly on the length of a list of integers. Each size that is
  // fixed costs a plan for each value that it takes.
  Body::Planned planned = body.program_for(signature);
  for (const bool of_floats : {false, true}) {
    if (planned.status().code() == StatusCode::kNotImplemented) {
      signature = with_exact_sizes(std::move(signature), inputs, of_floats);
      planned = body.program_for(signature);
    }
  }
  return planned.value();
}

bool may_own_text(const Program& program) {
  return std::ranges::any_of(program.slots, [](const Slot& slot) {
    return slot.representation.dtype == DataType::kString ||
           (slot.boxed_type && is_map(slot.boxed_type->kind));
  });
}

}  // namespace

BodyRunner::Variant& BodyRunner::variant_for(const std::vector<Datum>& inputs) {
  for (Variant& variant : variants_) {
    if (std::ranges::equal(variant.program->inputs, inputs, is_planned_for) &&
        names_hold(*variant.program, inputs)) {
      return variant;
    }
  }

  std::shared_ptr<const Program> program = plan_for(body_, inputs);

  // The present run's strings may point into a variant's constants and plugins.
  const auto can_go = [&](const Variant& variant) {
    return variant.last_run != resources_.run_number() || !may_own_text(*variant.program);
  };
  while (variants_.size() >= Body::kMaxPrograms && can_go(variants_.back())) {
    variants_.pop_back();
  }
  return variants_.emplace_front(std::move(program), resources_);
}

std::vector<Datum> BodyRunner::call(const std::vector<Datum>& inputs, StepWatcher* watcher) {
  resources_.check_cancelled();
  auto& [program, executor, last_run] = variant_for(inputs);
  last_run = resources_.run_number();
  executor.set_inputs(inputs);
  if (watcher != nullptr) {
    watcher->run_body(program, executor);
  } else {
    executor.run_steps();
  }

  std::vector<Datum> outputs;
  outputs.reserve(program->output_slots.size());
  for (const int slot : program->output_slots) {
    outputs.push_back(executor.take_output(static_cast<int>(outputs.size()),
                                           program->slots[slot].representation.on_device));
  }
  resources_.stream().synchronize();
  return outputs;
}

}  // namespace mini_infer
