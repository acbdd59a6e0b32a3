#include "frontends/validator/extraction.h"

#include <set>

#include "frontends/validator/specimen.h"
#include "host/planner/analysis.h"
#include "host/planner/graph_builder.h"
#include "host/planner/rewriting.h"

namespace mini_infer::validator {
namespace {

using TensorMap = std::map<std::string, Tensor>;

// Returns nothing for a value whose size only a run can tell.
std::optional<Probe::Input> data_for(const ir::Value* value, const TensorMap& inputs) {
  if (value == nullptr) {
    return Probe::Input();
  }
  if (value->constant) {
    return Probe::Input{coarsened(value->contents()), true};
  }
  if (const auto given = inputs.find(value->name); given != inputs.end() && !value->producer) {
    return Probe::Input{coarsened(given->second)};
  }

  Shape shape;
  for (const Dim dim : value->dims) {
    if (!is_number(dim)) {
      return std::nullopt;
    }
    shape.push_back(dim.number);
  }
  return Probe::Input{random_tensor(value->dtype, shape, value->id)};
}

std::optional<Probe> probe_of(const ir::Node& node, const TensorMap& inputs) {
  Probe probe{.node = node};
  probe.node.inputs.clear();
  probe.node.outputs.clear();

  for (const ir::Value* input : node.inputs) {
    std::optional<Probe::Input> data = data_for(input, inputs);
    if (!data) {
      return std::nullopt;
    }
    probe.inputs.push_back(std::move(*data));
  }
  for (const ir::Value* output : node.outputs) {
    probe.outputs.push_back(output != nullptr);
  }
  return probe;
}

std::string fingerprint(const Probe& probe) {
  std::string text = probe.node.op.to_string() + probe.describe();
  for (const auto& [name, field] : probe.node.fields) {
    text += name + field->fingerprint();
  }
  return text;
}

}  // namespace

std::vector<Probe> extract_probes(const Environment& environment, Graph model,
                                  const TensorMap& inputs) {
  for (TensorInfo& input : model.inputs) {
    if (const auto given = inputs.find(input.name); given != inputs.end()) {
      input.shape.assign(given->second.shape().begin(), given->second.shape().end());
    }
  }

  ir::Graph graph = build_graph(model, environment.config);
  WeightStore weights(environment.backend);
  const Planning planning = environment.planning(graph, weights);
  analyse_graph(planning);
  rewrite_graph(planning);
  fold_remaining(planning);

  std::vector<Probe> probes;
  std::set<std::string> seen;
  for (const ir::Node* node : graph.nodes()) {
    const auto is_ours = [&](const Creator& creator) { return creator.op == node->op; };
    if (node->has_boxes() ||
        std::none_of(environment.pack.creators.begin(), environment.pack.creators.end(), is_ours)) {
      continue;
    }

    const std::optional<Probe> probe = probe_of(*node, inputs);
    if (probe && seen.insert(fingerprint(*probe)).second) {
      if (const auto specimen = Specimen::make(environment, *probe, {})) {
        probes.push_back(specimen->probe());
      }
    }
  }
  return probes;
}

}  // namespace mini_infer::validator
