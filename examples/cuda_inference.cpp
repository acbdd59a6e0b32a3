// Runs LeNet-5 on the GPU in half precision: from host memory, and then wholly in device memory.
// The program links no CUDA library. The packs bring the device.
#include "lenet5.h"

int main() try {
  const mi::Graph graph = lenet5::graph();
  const mi::EngineConfig config{.device = {.type = "cuda"}, .precision = mi::Precision::kFp16};
  const mi::InferencePlan plan = mi::InferencePlan::build(graph, config).value();
  mi::ExecutionContext context = plan.create_context().value();

  const std::shared_ptr<mi::Backend> gpu = plan.backend();
  std::printf("%s\n", gpu->description().c_str());

  // Inputs and outputs keep the model's types, and the context makes the copies.
  const mi::Tensor images = lenet5::batch(graph, 5);
  context.set_input("input", images).check();
  context.execute().check();
  std::printf("from host memory: classes %s\n",
              lenet5::classes(context.output("logits").value()).c_str());

  // With both ends in device memory a run copies nothing, and a repeated run is one CUDA graph.
  const mi::Tensor input = mi::Tensor::create(images.dtype(), images.shape(), gpu).value();
  const mi::Tensor output = mi::Tensor::create(mi::DataType::kFloat32, {5, 10}, gpu).value();
  gpu->copy_tensor(input, images).check();
  gpu->synchronize().check();

  context.set_input("input", input).check();
  context.bind_output("logits", output).check();
  for (int run = 0; run < 3; ++run) {
    context.execute().check();
  }

  const mi::Tensor logits = mi::Tensor::create(output.dtype(), output.shape()).value();
  gpu->copy_tensor(logits, output).check();
  gpu->synchronize().check();
  std::printf("in device memory: classes %s, from %d CUDA graph(s)\n",
              lenet5::classes(logits).c_str(), context.last_run().recordings);
} catch (const std::exception& error) {
  return lenet5::report(error);
}
