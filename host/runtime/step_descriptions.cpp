#include "host/runtime/step_descriptions.h"

namespace mini_infer {
namespace {

std::vector<PortInfo> describe_ports(const Program& program, const std::vector<int>& slots) {
  std::vector<PortInfo> ports;
  for (const int index : slots) {
    if (index != kNoSlot) {
      const Slot& slot = program.slots[index];
      ports.push_back(
          {describe_tensor(slot.name, slot.representation.dtype, slot.dims, slot.boxed_type),
           slot.kind == Slot::Kind::kPacked ? "packed" : slot.representation.layout->name});
    }
  }
  return ports;
}

StepInfo describe_step(const Program& program, const Step& step) {
  StepInfo info{.kind = step.kind,
                .tactic = step.tactic,
                .inputs = describe_ports(program, step.inputs),
                .outputs = describe_ports(program, step.outputs),
                .source_nodes = step.sources};

  if (step.plugin) {
    info.op = step.plugin->creator().op.to_string();
    info.pack = step.plugin->creator().pack->name;
  } else if (step.late) {
    info.op = step.late->node.op.to_string();
  }

  // A copy is said to be where it ends.
  const bool is_copy = step.kind == StepInfo::Kind::kCopy;
  if (is_copy ? program.slots[step.outputs[0]].representation.on_device
              : !step.plugin || step.plugin->on_device()) {
    info.device = program.config.device;
  }
  return info;
}

}  // namespace

std::vector<StepInfo> describe_steps(const Program& program) {
  std::vector<StepInfo> steps;
  steps.reserve(program.steps.size());
  for (const Step& step : program.steps) {
    steps.push_back(describe_step(program, step));
  }
  return steps;
}

}  // namespace mini_infer
