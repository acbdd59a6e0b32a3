// Classifies one image with LeNet-5. Run it from the repository's root: inference [IMAGE]
#include <mini_infer/mini_infer.h>

#include <algorithm>
#include <cstdio>

namespace mi = mini_infer;

int main(int count, char** arguments) try {
  const char* path = count > 1 ? arguments[1] : "models/lenet5/samples/sneaker.png";

  // A call returns a Status or a Result. check() and value() turn a failure into an exception.
  const mi::Graph graph = mi::OnnxParser::parse_file("models/lenet5/lenet5.onnx").value();
  const mi::InferencePlan plan = mi::InferencePlan::build(graph, mi::EngineConfig{}).value();
  mi::ExecutionContext context = plan.create_context().value();

  const mi::ImageReader reader =
      mi::ImageReader::create(plan.inputs().front(), {.mean = {0.286F}, .std = {0.353F}}).value();
  context.set_input("input", reader.read(path).value()).check();
  context.execute().check();

  const mi::Tensor logits = context.output("logits").value();
  const std::span<const float> scores = logits.elements<const float>();
  const auto best = std::max_element(scores.begin(), scores.end());
  std::printf("%s: class %td, with a logit of %.2f\n", path, best - scores.begin(), *best);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
