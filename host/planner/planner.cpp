#include "host/planner/planner.h"

#include "host/graph/ownership.h"
#include "host/planner/analysis.h"
#include "host/planner/duplicates.h"
#include "host/planner/graph_builder.h"
#include "host/planner/lowering.h"
#include "host/planner/rewriting.h"
#include "host/planner/segments.h"
#include "host/registry/function_calls.h"

namespace mini_infer {
namespace {

// Folding must not turn a small file into a large plan. What it leaves is computed in each run.
constexpr size_t kFoldedBytesInAll = size_t{256} << 20;
constexpr size_t kFoldedGrowthInAll = 8;

// Few models are ever planned again, so only small ones keep a second copy of their weights for it.
constexpr size_t kOwnedModelBytes = size_t{16} << 20;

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

void describe_inputs(const Graph& model, const ir::Graph& graph, Program& program) {
  std::map<const mi_expression*, Program::InputAxis> first_axes;

  program.inputs = model.inputs;
  for (size_t place = 0; place < graph.inputs.size(); ++place) {
    const std::vector<Dim>& dims = program.input_dims.emplace_back(graph.inputs[place]->dims);
    program.input_places.emplace(model.inputs[place].name, place);

    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const Program::InputAxis here{place, axis};
      const auto [first, is_new] = first_axes.try_emplace(dims[axis].expression, here);
      if (!is_new && !is_number(dims[axis])) {
        program.equal_input_axes.emplace_back(first->second, here);
      }
    }
  }
}

// The sizes that the model has not named have names of the planner's own, such as "If_2#0".
std::vector<bool> find_named_symbols(const Program& program) {
  std::vector<bool> is_named(program.dims->symbol_count());
  for (size_t place = 0; place < program.inputs.size(); ++place) {
    const std::vector<Dim>& dims = program.input_dims[place];
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (!is_number(dims[axis]) && program.inputs[place].shape[axis] != Extent("")) {
        is_named[last_symbol(dims[axis])] = true;
      }
    }
  }
  return is_named;
}

// Where planning cannot put a size in the model's words, it is what the model declares, or unnamed.
void describe_outputs(const Graph& model, const ir::Graph& graph, Program& program) {
  const std::vector<bool> is_named = find_named_symbols(program);
  std::map<std::string, const TensorInfo*> declarations;
  for (const TensorInfo& declared : model.declared_outputs) {
    declarations.emplace(declared.name, &declared);
  }

  for (const auto& [name, value] : graph.outputs) {
    program.output_places.emplace(name, program.outputs.size());
    TensorInfo& output = program.outputs.emplace_back(
        describe_tensor(name, value->dtype, value->dims, value->boxed_type));

    const TensorInfo* declared = declarations[name];
    if (declared != nullptr && value->has_late_rank()) {
      output = *declared;
    }
    const bool has_sizes = declared != nullptr && declared->shape.size() == value->dims.size();
    for (size_t axis = 0; axis < value->dims.size(); ++axis) {
      if (!std::ranges::all_of(program.dims->symbols_in({value->dims[axis]}),
                               [&](int symbol) { return is_named[symbol]; })) {
        output.shape[axis] = has_sizes ? declared->shape[axis] : "";
      }
    }
  }
}

}  // namespace

Planner::Planner(const Platform& platform)
    : program_(std::make_shared<Program>(platform)),
      active_(*platform.backend),
      stream_(*platform.backend),
      planning_{program_->config, *platform.registry, platform.backend, *platform.pool,
                stream_,          *program_->weights, graph_,           program_.get()} {}

void Planner::optimise(const Graph& imported) {
  const std::optional<Graph> with_calls = with_calls_for_packs(imported, planning_.registry);
  const Graph& model = with_calls ? *with_calls : imported;

  if (program_->depth == 0) {
    check_settings(model, planning_.config);
    const size_t constants = constant_bytes(model, program_->weight_memory);
    program_->folded_memory =
        program_->weight_memory.at_most(kFoldedBytesInAll + kFoldedGrowthInAll * constants);
    if (repeats_a_name(model.inputs)) {
      keep_model([model] { return model; });
    }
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

void Planner::keep_model(std::function<Graph()> load_model) {
  program_->replanner = std::make_unique<Replanner>(*program_, std::move(load_model));
}

std::shared_ptr<const Program> Planner::finish(const Graph& model, std::vector<Choice> choices) {
  program_->dims = graph_.dims;
  describe_inputs(model, graph_, *program_);
  describe_outputs(model, graph_, *program_);
  lower(planning_, std::move(choices), *program_);
  cut_into_segments(graph_.guards, *program_);
  stream_.synchronize();

  own_default_values(program_->inputs);
  if (program_->replanner && program_->weight_bytes() <= kOwnedModelBytes) {
    program_->replanner->own_model();
  }
  return program_;
}

std::shared_ptr<const Program> plan(const Graph& model, const Platform& platform) {
  Planner planner(platform);
  planner.optimise(model);
  return planner.finish(model, select_plugins(planner.planning()));
}

}  // namespace mini_infer
