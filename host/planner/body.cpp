#include "host/planner/body.h"

#include "host/core/text.h"
#include "host/graph/ownership.h"
#include "host/planner/planner.h"

namespace mini_infer {
namespace {

std::string key_of(const Signature& signature) {
  return join(signature, "; ", [](const TensorInfo& input) { return to_string(input); });
}

}  // namespace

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

Graph Body::graph_for(const Signature& signature) const {
  Graph graph = graph_;
  graph.inputs = signature;
  return graph;
}

void Body::remember(const Signature& signature, const Planned& planned) const {
  if (programs_.size() == kMaxPrograms) {
    programs_.pop_back();
  }
  programs_.emplace_front(key_of(signature), planned);
}

Body::Planned Body::program_for(const Signature& signature) const {
  const std::string key = key_of(signature);
  const std::scoped_lock lock(mutex_);

  for (const auto& [planned_for, planned] : programs_) {
    if (planned_for == key) {
      return planned;
    }
  }

  // Only a run asks for another signature than the body's own.
  Platform platform = platform_;
  platform.may_tune = platform.may_tune && key == key_of(signature_);

  // Other failures, such as a lack of memory, may pass.
  Planned planned = capture([&] { return plan(graph_for(signature), platform); });
  if (planned.ok() || is_misfit(planned.status()) ||
      planned.status().code() == StatusCode::kNotImplemented) {
    remember(signature, planned);
  }
  return planned;
}

void Body::own_constants() const {
  const std::scoped_lock lock(mutex_);
  mini_infer::own_constants(graph_);
}

size_t Body::weight_bytes() const {
  const std::scoped_lock lock(mutex_);

  size_t total = 0;
  for (const auto& [key, planned] : programs_) {
    total += planned.ok() ? planned.value()->weight_bytes() : 0;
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

std::optional<Dim> SignatureWriter::outer_dim(const Extent& extent) const {
  if (const auto* size = std::get_if<int64_t>(&extent)) {
    return number(*size);
  }
  const auto found = dims_.find(std::get<std::string>(extent));
  return found != dims_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace mini_infer
