#include "mini_infer/runtime/inference_plan.h"

#include "host/planner/planner.h"
#include "host/runtime/state_data.h"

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

InferencePlan::InferencePlan(std::shared_ptr<const Program> program)
    : program_(std::move(program)),
      state_pairs_(std::make_shared<StatePairs>(find_state_pairs(*program_))) {}

Result<InferencePlan> InferencePlan::build(const Graph& graph, const EngineConfig& config) {
  return capture(
      [&] { return build(graph, config, PluginRegistry::load(config).value()).value(); });
}

Result<InferencePlan> InferencePlan::build(const Graph& graph, const EngineConfig& config,
                                           const PluginRegistry& registry) {
  return capture(
      [&] { return InferencePlan(plan(graph, Platform::open(config, registry.registry_))); });
}

Result<ExecutionContext> InferencePlan::create_context() const {
  return capture([&] { return ExecutionContext(program_); });
}

State InferencePlan::create_state() const {
  return State(std::make_shared<StateData>(program_, state_pairs_));
}

bool InferencePlan::owns(const State& state) const {
  return state.data_->program == program_;
}

const std::vector<TensorInfo>& InferencePlan::inputs() const {
  return program_->inputs;
}

const std::vector<TensorInfo>& InferencePlan::outputs() const {
  return program_->outputs;
}

std::vector<StepInfo> InferencePlan::steps() const {
  std::vector<StepInfo> steps;
  steps.reserve(program_->steps.size());
  for (const Step& step : program_->steps) {
    steps.push_back(describe_step(*program_, step));
  }
  return steps;
}

size_t InferencePlan::weight_bytes() const {
  return program_->weight_bytes();
}

int InferencePlan::threads() const {
  return program_->pool->size();
}

std::shared_ptr<Backend> InferencePlan::backend() const {
  return program_->backend;
}

}  // namespace mini_infer
