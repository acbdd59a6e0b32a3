#include "host/planner/planner.h"

#include "host/planner/analysis.h"
#include "host/planner/graph_builder.h"
#include "host/planner/lowering.h"
#include "host/planner/rewriting.h"
#include "host/planner/segments.h"

namespace mini_infer {
namespace {

constexpr int kMaxThreads = 4096;

int thread_count(const EngineConfig& config) {
  if (config.threads < 0 || config.threads > kMaxThreads) {
    refuse("threads is {}, but must be from 1 to {}, or 0 for every core", config.threads,
           kMaxThreads);
  }
  return config.threads > 0 ? config.threads : available_cores();
}

void use_fp32_on_cpu(EngineConfig& config) {
  if (!config.device.is_cpu()) {
    return;
  }
  if (config.precision != Precision::kFp32) {
    log(LogLevel::kWarning, "the CPU has no lower precision, so the model runs in fp32");
  }
  config.precision = Precision::kFp32;
  for (NodeOverride& node : config.nodes) {
    node.precision.reset();
  }
}

void describe_interface(const Graph& model, const ir::Graph& graph, Program& program) {
  program.inputs = model.inputs;
  for (const ir::Value* input : graph.inputs) {
    program.input_dims.push_back(input->dims);
  }
  for (const auto& [name, value] : graph.outputs) {
    program.outputs.push_back(describe_tensor(name, value->dtype, value->dims, value->boxing));
  }
}

}  // namespace

std::shared_ptr<const Program> plan(const Graph& model, const EngineConfig& config,
                                    std::shared_ptr<const Registry> registry) {
  auto program = std::make_shared<Program>();
  program->registry = std::move(registry);
  program->backend = program->registry->open_backend(config.device);
  program->pool = ThreadPool::shared(thread_count(config));
  program->weights = std::make_unique<WeightStore>(program->backend);
  program->config = config;
  use_fp32_on_cpu(program->config);

  ir::Graph graph = build_graph(model, program->config);
  program->dims = graph.dims;

  Stream stream(*program->backend);
  const Planning planning{program->config,
                          *program->registry,
                          program->backend,
                          *program->pool,
                          stream,
                          *program->weights,
                          graph};

  analyse_graph(planning);
  rewrite_graph(planning);
  fold_remaining(planning);
  describe_interface(model, graph, *program);
  lower(planning, select_plugins(planning), *program);
  cut_into_segments(graph.guards, *program);
  stream.synchronize();

  if (config.memory_limit > 0 && program->weight_bytes() > config.memory_limit) {
    fail(StatusCode::kOutOfMemory, "the weights take {} bytes, and memory_limit is {}",
         program->weight_bytes(), config.memory_limit);
  }
  return program;
}

}  // namespace mini_infer
