#include "host/planner/planner.h"

#include "host/planner/analysis.h"
#include "host/planner/graph_builder.h"
#include "host/planner/lowering.h"
#include "host/planner/rewriting.h"
#include "host/planner/segments.h"

namespace mini_infer {
namespace {

void describe_interface(const Graph& model, const ir::Graph& graph, Program& program) {
  program.inputs = model.inputs;
  for (const ir::Value* input : graph.inputs) {
    program.input_dims.push_back(input->dims);
  }

  for (const auto& [name, value] : graph.outputs) {
    TensorInfo& output = program.outputs.emplace_back(
        describe_tensor(name, value->dtype, value->dims, value->boxing));
    for (const TensorInfo& declared : model.declared_outputs) {
      if (value->has_late_rank() && declared.name == name) {
        output = declared;
      }
    }
  }
}

}  // namespace

std::shared_ptr<const Program> plan(const Graph& model, const Platform& platform) {
  const auto program = std::make_shared<Program>(platform);
  const EngineConfig& config = program->config;
  if (platform.depth == 0) {
    check_settings(model, config);
  }

  ir::Graph graph = build_graph(model, config);
  program->dims = graph.dims;

  Stream stream(*program->backend);
  const Planning planning{
      config, *program->registry, program->backend, *program->pool, stream, *program->weights,
      graph,  program.get()};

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
