#include "host/planner/planner.h"

#include "host/planner/analysis.h"
#include "host/planner/duplicates.h"
#include "host/planner/graph_builder.h"
#include "host/planner/lowering.h"
#include "host/planner/rewriting.h"
#include "host/planner/segments.h"

namespace mini_infer {
namespace {

// Folding must not turn a small file into a large plan. What it leaves is computed in each run.
constexpr size_t kFoldedBytesInAll = size_t{256} << 20;
constexpr size_t kFoldedGrowthInAll = 8;

// Fails for a constant that could not even be loaded.
size_t constant_bytes(const Graph& graph, const MemoryBudget& budget) {
  size_t total = 0;
  for (const auto& entry : graph.constants) {
    with_context([&] { return fmt::format("the constant '{}'", entry.first); },
                 [&] {
                   const size_t bytes = byte_size(entry.second.dtype, entry.second.shape).value();
                   budget.require_room(bytes);
                   total += bytes;
                 });
  }
  for (const Node& node : graph.nodes) {
    for (const auto& [role, body] : node.bodies) {
      total += constant_bytes(*body, budget);
    }
  }
  return total;
}

void describe_interface(const Graph& model, const ir::Graph& graph, Program& program) {
  program.inputs = model.inputs;
  for (size_t place = 0; place < graph.inputs.size(); ++place) {
    program.input_dims.push_back(graph.inputs[place]->dims);
    program.input_places.emplace(model.inputs[place].name, place);
  }

  for (const auto& [name, value] : graph.outputs) {
    program.output_places.emplace(name, program.outputs.size());
    program.outputs.push_back(describe_tensor(name, value->dtype, value->dims, value->boxed_type));
  }

  for (const TensorInfo& declared : model.declared_outputs) {
    const auto found = program.output_places.find(declared.name);
    if (found != program.output_places.end() &&
        graph.outputs[found->second].value->has_late_rank()) {
      program.outputs[found->second] = declared;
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
    const size_t constants = constant_bytes(model, program_->weight_memory);
    program_->folded_memory =
        program_->weight_memory.at_most(kFoldedBytesInAll + kFoldedGrowthInAll * constants);
  }
  planning_.folded_memory = program_->folded_memory;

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
  return program_;
}

std::shared_ptr<const Program> plan(const Graph& model, const Platform& platform) {
  Planner planner(platform);
  planner.optimise(model);
  return planner.finish(model, select_plugins(planner.planning()));
}

}  // namespace mini_infer
