// Plans LeNet-5 with and without the packs' rewrites, and compares steps, answers and times.
#include <cmath>

#include "lenet5.h"

namespace {

constexpr int kRuns = 200;

mi::Tensor plan_and_time(const mi::Graph& graph, const mi::Tensor& images, bool optimize) {
  const mi::InferencePlan plan = mi::InferencePlan::build(graph, {.optimize = optimize}).value();
  mi::ExecutionContext context = plan.create_context().value();
  context.set_input("input", images).check();

  double fastest = HUGE_VAL;
  for (int run = 0; run < kRuns; ++run) {
    fastest = std::min(fastest, context.execute_timed().value().seconds);
  }

  const std::vector<mi::StepInfo> steps = plan.steps();
  std::printf("%s: %zu steps, %.1f us\n", optimize ? "optimised" : "unoptimised", steps.size(),
              fastest * 1e6);
  for (const mi::StepInfo& step : steps) {
    std::printf("  %-28s", step.op.c_str());
    for (const std::string& node : step.source_nodes) {
      std::printf(" %s", node.c_str());
    }
    std::printf("\n");
  }
  return context.output("logits").value();
}

}  // namespace

int main() try {
  const mi::Graph graph = lenet5::graph();
  const mi::Tensor images = lenet5::batch(graph, 32);
  const mi::Tensor plain = plan_and_time(graph, images, false);
  const mi::Tensor fused = plan_and_time(graph, images, true);

  float largest = 0;
  for (size_t index = 0; index < plain.size(); ++index) {
    const float difference = plain.elements<float>()[index] - fused.elements<float>()[index];
    largest = std::max(largest, std::abs(difference));
  }
  std::printf("largest difference between the logits: %g\n", largest);
} catch (const std::exception& error) {
  return lenet5::report(error);
}
