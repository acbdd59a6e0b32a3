#include "host/planner/body.h"

#include "host/core/text.h"
#include "host/planner/planner.h"

namespace mini_infer {

Body::Body(const Platform& outer, Graph graph, Signature signature)
    : platform_(outer), graph_(std::move(graph)), signature_(std::move(signature)) {
  // A body may be planned in a run, when whatever this draws on is gone.
  platform_.config.on_tuning = nullptr;

  if (++platform_.depth > limits::kPlanDepth) {
    refuse("loops, branches and values of unknown rank are nested more than {} deep",
           limits::kPlanDepth);
  }
  if (graph_.inputs.size() != signature_.size()) {
    refuse("a body's inputs do not match its node's");
  }
  for (size_t index = 0; index < signature_.size(); ++index) {
    signature_[index].name = graph_.inputs[index].name;
  }
}

std::shared_ptr<const Program> Body::program_for(const Signature& signature) const {
  const std::string key = join(signature, "; ", [](auto& input) { return to_string(input); });
  const std::scoped_lock lock(mutex_);

  for (const auto& [planned_for, program] : programs_) {
    if (planned_for == key) {
      return program;
    }
  }

  Graph graph = graph_;
  graph.inputs = signature;
  programs_.emplace_front(key, plan(graph, platform_));
  programs_.resize(std::min(programs_.size(), kMaxPrograms));
  return programs_.front().second;
}

size_t Body::weight_bytes() const {
  const std::scoped_lock lock(mutex_);

  size_t total = 0;
  for (const auto& [key, program] : programs_) {
    total += program->weight_bytes();
  }
  return total;
}

TensorInfo SignatureWriter::describe(const ir::Value& value, const std::vector<Dim>& dims) {
  TensorInfo info = describe_tensor(value.name, value.dtype, dims, value.boxed_type);

  for (size_t axis = 0; axis < dims.size(); ++axis) {
    auto* name = std::get_if<std::string>(&info.shape[axis]);
    while (name != nullptr && dims_.try_emplace(*name, dims[axis]).first->second != dims[axis]) {
      *name += '\'';
    }
  }
  return info;
}

std::optional<Dim> SignatureWriter::outer_dim(const Program& program, Dim inner) const {
  if (is_number(inner)) {
    return inner;
  }

  for (const std::vector<Dim>& dims : program.input_dims) {
    if (std::find(dims.begin(), dims.end(), inner) != dims.end()) {
      const auto found = dims_.find(to_string(inner));
      return found != dims_.end() ? std::optional(found->second) : std::nullopt;
    }
  }
  return std::nullopt;
}

}  // namespace mini_infer
