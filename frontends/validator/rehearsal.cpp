#include "frontends/validator/rehearsal.h"

namespace mini_infer::validator {

InferencePlan plan_model(const Environment& environment, const Graph& model) {
  // Two plans are compared, so random operators must draw the same in both.
  EngineConfig config = environment.config;
  config.seed = config.seed.value_or(0);
  return InferencePlan::build(model, config, environment.plugin_registry).value();
}

Results run_model(const InferencePlan& plan, const TensorsByName& inputs) {
  ExecutionContext context = plan.create_context().value();
  for (const auto& [name, tensor] : inputs) {
    context.set_input(name, tensor).check();
  }
  context.execute().check();

  Results results;
  for (const TensorInfo& output : plan.outputs()) {
    const Datum value = context.output_value(output.name).value();
    const auto* tensor = std::get_if<Tensor>(&value);
    results.push_back(tensor != nullptr ? *tensor : Tensor());
  }
  return results;
}

}  // namespace mini_infer::validator
