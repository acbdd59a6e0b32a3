// One plan and one context serve every batch size, also beyond the size that they expect.
#include <chrono>

#include "lenet5.h"

namespace {

double microseconds_to_execute(mi::ExecutionContext& context) {
  using Clock = std::chrono::steady_clock;

  const Clock::time_point start = Clock::now();
  context.execute().check();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

}  // namespace

int main() try {
  const mi::Graph graph = lenet5::graph();
  const mi::EngineConfig config{.dims = {{"batch", {.opt = 8, .max = 32}}}};
  mi::ExecutionContext context =
      mi::InferencePlan::build(graph, config).value().create_context().value();

  for (const int size : {1, 8, 3, 32, 100, 8}) {
    context.set_input("input", lenet5::batch(graph, size)).check();
    const double first = microseconds_to_execute(context);
    const double second = microseconds_to_execute(context);

    const mi::Tensor logits = context.output("logits").value();
    std::printf("logits %-9s first run %6.0f us, second %6.0f us, classes %s\n",
                mi::to_string(logits.shape()).c_str(), first, second,
                lenet5::classes(logits).c_str());
  }
} catch (const std::exception& error) {
  return lenet5::report(error);
}
