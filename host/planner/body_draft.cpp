#include "host/planner/body_draft.h"

#include "host/planner/control_node.h"

namespace mini_infer {
namespace {

std::shared_ptr<Body> make_body(const Platform& platform, const ir::Node& node,
                                const std::string& role, Signature signature,
                                SignatureWriter& writer) {
  Graph graph = body_of(node, role);
  const size_t own_inputs = own_input_count(node);
  const size_t captures = node.inputs.size() - own_inputs;
  require_count("the number of its body's inputs is", graph.inputs.size() - captures,
                signature.size(), signature.size());

  const std::vector<TensorInfo> formals = graph.inputs;
  graph.inputs.resize(signature.size());
  for (size_t index = 0; index < captures; ++index) {
    const ir::Value& value = *node.inputs[own_inputs + index];
    const TensorInfo& formal = formals[formals.size() - captures + index];
    if (value.constant) {
      graph.constants[formal.name] = *value.constant;
    } else {
      graph.inputs.push_back(formal);
      signature.push_back(writer.describe(value));
    }
  }
  graph.constants.erase("");
  return std::make_shared<Body>(platform, std::move(graph), std::move(signature));
}

}  // namespace

Outline either(Outline a, const Outline& b) {
  if (!a.is_anything() && !b.is_anything() && a.dtype != b.dtype) {
    refuse("a value may be {} or {}, but must have one type", name_of(a.dtype), name_of(b.dtype));
  }
  if (a.is_anything() || b.is_anything() || a.kind() != b.kind() ||
      a.dims.size() != b.dims.size()) {
    return Outline::anything(a.dtype != DataType::kUndefined ? a.dtype : b.dtype);
  }

  if (a.boxed_type != b.boxed_type) {
    a.boxed_type->rank = MI_LATE_RANK;
  }
  for (size_t axis = 0; axis < a.dims.size(); ++axis) {
    if (a.dims[axis] != b.dims[axis]) {
      a.dims[axis].reset();
    }
  }
  return a;
}

BodyDraft::BodyDraft(const Platform& platform, const ir::Node& node, const std::string& role,
                     Signature signature, SignatureWriter& writer)
    : role_(role),
      body_(make_body(platform, node, role, std::move(signature), writer)),
      planner_(body_->platform_) {
  const Status status = capture([&] { planner_.optimise(body_->graph_for(body_->signature())); });
  if (status.ok()) {
    outline_results(writer);
  } else {
    status_ = Status(status.code(), fmt::format("{}: {}", role, status.message()));
  }
}

void BodyDraft::outline_results(const SignatureWriter& writer) {
  std::map<const mi_expression*, std::optional<Dim>> outer_dims;
  for (size_t input = 0; input < graph().inputs.size(); ++input) {
    const std::vector<Dim>& dims = graph().inputs[input]->dims;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      outer_dims[dims[axis].expression] = writer.outer_dim(body_->signature()[input].shape[axis]);
    }
  }

  for (const auto& [name, value] : graph().outputs) {
    Outline& outline = results_.emplace_back(Outline{value->dtype, value->boxed_type});
    for (const Dim dim : value->dims) {
      outline.dims.push_back(is_number(dim) ? dim : outer_dims[dim.expression]);
    }
  }
}

std::shared_ptr<const Body> BodyDraft::finish() {
  const Body::Planned planned = !status_.ok() ? Body::Planned(status_) : capture([&] {
    return with_context([&] { return role_; },
                        [&] {
                          return planner_.finish(body_->graph_for(body_->signature()),
                                                 select_plugins(planner_.planning()));
                        });
  });

  status_ = planned.status();
  if (is_misfit(status_)) {
    log(LogLevel::kInfo, fmt::format("a run that reaches it will fail: {}", status_.message()));
  } else {
    status_.check();
  }
  body_->remember(body_->signature(), planned);
  return body_;
}

}  // namespace mini_infer
