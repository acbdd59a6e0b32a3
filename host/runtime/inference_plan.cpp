#include "mini_infer/runtime/inference_plan.h"

#include "host/planner/planner.h"
#include "host/runtime/state_data.h"
#include "host/runtime/step_descriptions.h"

namespace mini_infer {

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
  return describe_steps(*program_);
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
