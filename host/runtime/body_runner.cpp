#include "host/runtime/body_runner.h"

namespace mini_infer {
namespace {

// A tensor of late rank is accepted by a model's input, but is the very thing to plan a body for.
bool is_planned_for(const TensorInfo& input, const Datum& value) {
  return (input.has_rank || input.kind != ValueKind::kTensor) && suits(input, value);
}

TensorInfo most_general(std::string name, const Datum& value) {
  if (const auto* tensor = std::get_if<Tensor>(&value)) {
    return {std::move(name), tensor->dtype(), std::vector<Extent>(tensor->shape().size(), "")};
  }
  const auto& container = std::get<Container>(value);
  return {
      .name = std::move(name), .dtype = container.dtype, .kind = container.kind, .has_rank = false};
}

}  // namespace

BodyRunner::Variant& BodyRunner::variant_for(const std::vector<Datum>& inputs) {
  for (Variant& variant : variants_) {
    const Signature& signature = variant.program->inputs;
    if (std::equal(signature.begin(), signature.end(), inputs.begin(), is_planned_for)) {
      return variant;
    }
  }

  Signature signature = body_.signature();
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!is_planned_for(signature[index], inputs[index])) {
      signature[index] = most_general(signature[index].name, inputs[index]);
    }
  }

  if (variants_.size() == Body::kMaxPrograms) {
    variants_.pop_back();
  }
  return variants_.emplace_front(body_.program_for(signature), resources_);
}

std::vector<Datum> BodyRunner::call(const std::vector<Datum>& inputs) {
  resources_.check_cancelled();
  auto& [program, executor] = variant_for(inputs);
  executor.set_inputs(inputs);
  executor.run_steps();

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
