// The arena that the planner lays out by lifetime, against a buffer for every tensor.
#include "lenet5.h"

int main() try {
  const mi::Graph graph = lenet5::graph();
  const mi::InferencePlan plan = mi::InferencePlan::build(graph).value();
  mi::ExecutionContext context = plan.create_context().value();

  std::printf("weights: %zu bytes, shared by every context\n\n", plan.weight_bytes());
  std::printf("%5s %12s %12s %6s\n", "batch", "unplanned", "planned", "saved");

  for (const int size : {1, 16, 256}) {
    context.set_input("input", lenet5::batch(graph, size)).check();
    context.execute().check();

    const mi::RunReport run = context.last_run();
    const double share = static_cast<double>(run.arena_bytes) / run.unplanned_bytes;
    std::printf("%5d %12zu %12zu %5.0f%%\n", size, run.unplanned_bytes, run.arena_bytes,
                100 * (1 - share));
  }
} catch (const std::exception& error) {
  return lenet5::report(error);
}
