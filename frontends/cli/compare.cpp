// A fused step's result keeps the name of the model's value that it replaces. So each step can be
// held to the plain plan's value of that name, with every fusion left on.
#include <algorithm>

#include "frontends/cli/difference.h"
#include "frontends/cli/inputs.h"
#include "frontends/cli/wording.h"
#include "frontends/cli/workload.h"
#include "host/core/error.h"

namespace mini_infer::cli {
namespace {

// Another's pack runs only what none of ours can, since it may be the cause.
EngineConfig plain_config(const Target& target) {
  std::vector<PackInfo> packs = target.registry.packs();
  std::erase_if(packs,
                [](const PackInfo& pack) { return pack.device != "cpu" || !pack.problem.empty(); });
  std::stable_partition(packs.begin(), packs.end(),
                        [](const PackInfo& pack) { return pack.is_stock; });

  const EngineConfig& engine = target.config.engine;
  EngineConfig plain{.threads = engine.threads,
                     .pack_dirs = engine.pack_dirs,
                     .packs = std::vector<std::string>(),
                     .optimize = false};
  for (const PackInfo& pack : packs) {
    plain.packs->push_back(pack.name);
  }
  return plain;
}

// Calls visit(step, name, tensor) for each result that can be read.
template <class Visit>
void observe(const InferencePlan& plan, const Workload& workload, const Visit& visit) {
  const std::vector<StepInfo> steps = plan.steps();
  ExecutionContext context = plan.create_context().value();
  set_inputs(context, workload.inputs, workload.maps);

  const auto on_step = [&](size_t step, const std::vector<Tensor>& results) {
    for (size_t index = 0; index < results.size(); ++index) {
      if (results[index]) {
        visit(step, steps[step].outputs[index].tensor.name, results[index]);
      }
    }
  };
  context.execute_observed(on_step).check();
}

// A mask's lowest number saturates in a 16-bit float, by design.
void forgive_saturated_masks(const std::vector<double>& given, std::vector<double>& wanted) {
  constexpr double kLowestHalf = -65504;
  for (size_t index = 0; index < given.size(); ++index) {
    if (given[index] <= kLowestHalf && wanted[index] <= kLowestHalf) {
      wanted[index] = given[index];
    }
  }
}

OutputVerdict judge(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.dtype() == DataType::kString) {
    return compare_tensors(actual, expected, tolerance);
  }

  const std::vector<double> given = to_doubles(actual);
  std::vector<double> wanted = to_doubles(expected);
  if (sdk::is_16_bit_float(actual.dtype())) {
    forgive_saturated_masks(given, wanted);
  }
  return compare_numbers(given, wanted, tolerance);
}

Comparison run_both(const Target& target, const Options& options) {
  Workload workload = make_workload(target, options.sole_case());
  EngineConfig plain = plain_config(target);
  plain.seed = workload.engine.seed = workload.engine.seed.value_or(0);

  TensorMap expected;
  observe(InferencePlan::build(target.model(), plain).value(), workload,
          [&](size_t /*step*/, const std::string& name, const Tensor& tensor) {
            expected.emplace(name, tensor);
          });

  const InferencePlan plan = target.plan(workload.engine).value();
  const std::vector<StepInfo> steps = plan.steps();
  Comparison comparison;
  observe(plan, workload, [&](size_t step, const std::string& name, const Tensor& tensor) {
    const auto found = expected.find(name);
    if (found == expected.end() || found->second.shape() != tensor.shape() ||
        sdk::is_float(found->second.dtype()) != sdk::is_float(tensor.dtype())) {
      return;
    }

    const double tolerance =
        options.tolerance.value_or(default_tolerance(workload.engine.precision, tensor.dtype()));
    OutputVerdict verdict = judge(tensor, found->second, tolerance);
    verdict.name = name;
    comparison.steps.push_back({step, steps[step], std::move(verdict)});
  });
  return comparison;
}

}  // namespace

void compare(const Options& options) {
  const Comparison comparison = run_both(Target(options), options);
  if (options.json) {
    print_json(comparison);
  } else {
    print_text(comparison);
  }

  if (const ComparedStep* first = comparison.first_departure()) {
    fail(StatusCode::kRuntime, "step {} ({}) is the first to depart from the plain fp32 plan",
         first->index, op_text(first->info));
  }
}

}  // namespace mini_infer::cli
