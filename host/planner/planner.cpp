#include "host/planner/planner.h"

#include "host/planner/analysis.h"
#include "host/planner/duplicates.h"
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

Planner::Planner(const Platform& platform)
    : program_(std::make_shared<Program>(platform)),
      stream_(*platform.backend),
      planning_{program_->config, *platform.registry, platform.backend, *platform.pool,
                stream_,          *program_->weights, graph_,           program_.get()} {}

void Planner::optimise(const Graph& model) {
  if (program_->depth == 0) {
    check_settings(model, planning_.config);
  }

  graph_ = build_graph(model, planning_.config);
  analyse_graph(planning_);
  rewrite_graph(planning_);
  fold_remaining(planning_);
  if (planning_.config.optimize) {
    merge_duplicates(graph_);
  }
}

std::shared_ptr<const Program> Planner::finish(const Graph& model, std::vector<Choice> choices) {
  program_->dims = graph_.dims;
  describe_interface(model, graph_, *program_);
  lower(planning_, std::move(choices), *program_);
  cut_into_segments(graph_.guards, *program_);
  stream_.synchronize();

  const size_t limit = planning_.config.memory_limit;
  if (limit > 0 && program_->weight_bytes() > limit) {
    fail(StatusCode::kOutOfMemory, "the weights take {} bytes, and memory_limit is {}",
         program_->weight_bytes(), limit);
  }
  return program_;
}

std::shared_ptr<const Program> plan(const Graph& model, const Platform& platform) {
  Planner planner(platform);
  planner.optimise(model);
  return planner.finish(model, select_plugins(planner.planning()));
}

}  // namespace mini_infer
