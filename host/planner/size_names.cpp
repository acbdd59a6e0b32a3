#include "host/planner/size_names.h"

#include <set>

#include "host/core/text.h"
#include "host/graph/ownership.h"
#include "host/planner/program.h"

namespace mini_infer {
namespace {

// Null for a number, for an unnamed size, and for the sizes of a container's items.
const std::string* name_at(const TensorInfo& input, size_t axis) {
  const auto* name = std::get_if<std::string>(&input.shape[axis]);
  return name != nullptr && !name->empty() && input.kind == ValueKind::kTensor ? name : nullptr;
}

// Each name that stands for two sizes, with where it does.
std::map<std::string, std::string> find_false_names(const Signature& signature,
                                                    std::span<const Datum> inputs) {
  std::map<std::string, std::pair<int64_t, const TensorInfo*>> first_uses;
  std::map<std::string, std::string> false_names;

  for (size_t index = 0; index < signature.size(); ++index) {
    const TensorInfo& input = signature[index];
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (const std::string* name = name_at(input, axis)) {
        const int64_t size = std::get<Tensor>(inputs[index]).shape()[axis];
        const auto [first_size, first] = first_uses.try_emplace(*name, size, &input).first->second;
        if (size != first_size) {
          false_names.try_emplace(
              *name, fmt::format("the size '{}' is {} in the input '{}' and {} in '{}'", *name,
                                 first_size, first->name, size, input.name));
        }
      }
    }
  }
  return false_names;
}

}  // namespace

std::shared_ptr<const Program> Replanner::program_for(const Signature& inputs) const {
  const std::scoped_lock lock(mutex_);
  if (!model_) {
    model_.emplace(platform_, load_model_(), inputs);
  }
  return model_->program_for(inputs).value();
}

void Replanner::own_model() {
  Graph model = load_model_();
  own_constants(model);
  load_model_ = [model = std::move(model)] { return model; };
}

bool repeats_a_name(const Signature& signature) {
  std::set<std::string> names;
  for (const TensorInfo& input : signature) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (const std::string* name = name_at(input, axis); name && !names.insert(*name).second) {
        return true;
      }
    }
  }
  return false;
}

// Every run and every turn of a loop asks this, so it compares symbols and allocates nothing.
bool names_hold(const Program& program, std::span<const Datum> inputs) {
  const auto size_at = [&](const Program::InputAxis& place) {
    return std::get<Tensor>(inputs[place.input]).shape()[place.axis];
  };
  return std::ranges::all_of(program.equal_input_axes, [&](const auto& pair) {
    return size_at(pair.first) == size_at(pair.second);
  });
}

Signature without_false_names(Signature signature, std::span<const Datum> inputs) {
  const auto false_names = find_false_names(signature, inputs);
  for (TensorInfo& input : signature) {
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (const std::string* name = name_at(input, axis); name && false_names.contains(*name)) {
        input.shape[axis] = "";
      }
    }
  }
  return signature;
}

std::shared_ptr<const Program> program_for_inputs(const std::shared_ptr<const Program>& program,
                                                  std::span<const Datum> inputs) {
  if (names_hold(*program, inputs)) {
    return program;
  }
  return program->replanner->program_for(without_false_names(program->inputs, inputs));
}

std::string describe_disagreement(const Program& program, std::span<const Datum> inputs) {
  return join(find_false_names(program.inputs, inputs), ", ",
              [](const auto& entry) { return entry.second; });
}

}  // namespace mini_infer
