#include "host/planner/solo_call.h"

namespace mini_infer {
namespace {

TensorView view_of(const Operand& operand) {
  return {operand.representation.dtype, operand.shape, operand.representation.layout->name.c_str(),
          operand.storage.data()};
}

}  // namespace

SoloCall::SoloCall(const Planning& planning, const ir::Node& node, Plugin& plugin,
                   std::vector<Operand> operands, std::string tactic)
    : planning_(planning),
      node_(node),
      plugin_(plugin),
      operands_(std::move(operands)),
      tactic_(std::move(tactic)),
      views_(operands_.size()),
      strings_(planning.weights.budget()),
      call_(make_views(), node.inputs.size(), planning.pool,
            plugin.on_device() ? &planning.stream : nullptr, node.precision, tactic_) {
  call_.strings = &strings_;
  call_.allocate_output = [this](int output, const Shape& shape) {
    const size_t port = node_.inputs.size() + output;
    operands_[port].shape = shape;
    allocate_output(port);
  };
}

SoloCall::~SoloCall() {
  if (plugin_.on_device()) {
    planning_.stream.drain();
  }
}

std::vector<const mi_tensor*> SoloCall::make_views() {
  std::vector<const mi_tensor*> ports(operands_.size());
  for (size_t port = 0; port < operands_.size(); ++port) {
    if (operands_[port].is_present()) {
      planning_.weights.budget().require_within_limit(operands_[port].representation.dtype,
                                                      operands_[port].shape);
      views_[port] = view_of(operands_[port]);
      views_[port].set_quantization(node_.quantizations.at_port(port));
      ports[port] = views_[port].get();
    }
  }
  return ports;
}

void SoloCall::allocate_output(size_t port) {
  Operand& output = operands_[port];
  output.storage = planning_.allocate(output.bytes(), plugin_.on_device());
  views_[port] = view_of(output);
  views_[port].set_quantization(node_.quantizations.at_port(port));
}

void SoloCall::initialize(std::string_view saved_state) {
  call_.saved_state = saved_state.data();
  call_.saved_state_bytes = saved_state.size();
  plugin_.initialize(call_, node_, planning_.weights);
  call_.saved_state = nullptr;
  call_.saved_state_bytes = 0;
}

void SoloCall::configure() {
  configuration_ = plugin_.configure(call_);

  for (size_t port = node_.inputs.size(); port < operands_.size(); ++port) {
    if (operands_[port].is_present() && operands_[port].is_sized()) {
      allocate_output(port);
    }
  }
  if (call_.workspace_bytes > 0) {
    workspace_ = planning_.allocate(call_.workspace_bytes, plugin_.on_device());
    call_.workspace = workspace_.data();
  }
}

std::vector<Operand> SoloCall::run() {
  const auto outputs = std::span(operands_).subspan(node_.inputs.size());
  const bool has_work = std::any_of(outputs.begin(), outputs.end(), [](const Operand& output) {
    return output.is_present() && (!output.is_sized() || output.bytes() > 0);
  });

  if (has_work) {
    initialize();
    configure();
    enqueue();
  }
  if (plugin_.on_device()) {
    planning_.stream.synchronize();
  }

  for (size_t port = node_.inputs.size(); port < operands_.size(); ++port) {
    if (!operands_[port].is_sized()) {
      fail(StatusCode::kRuntime, "it did not allocate an output whose size it decides");
    }
    if (!has_work && operands_[port].is_present()) {
      allocate_output(port);
    }
  }
  return {outputs.begin(), outputs.end()};
}

}  // namespace mini_infer
