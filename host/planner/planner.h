// From a model to a program: infer and fold, rewrite, choose plugins and formats, lower to steps.
#pragma once

#include "host/planner/program.h"
#include "host/planner/selection.h"

namespace mini_infer {

std::shared_ptr<const Program> plan(const Graph& model, const Platform& platform);

// The same in its two halves, between which a plan file is written or read.
class Planner {
 public:
  explicit Planner(const Platform& platform);

  const Planning& planning() const { return planning_; }

  // Makes the graph from a model, and runs every pass that changes it.
  void optimise(const Graph& imported);

  // For a plan that is not made by optimise(): where to get the model if it must be planned again.
  void keep_model(std::function<Graph()> load_model);

  // Of the model, only the inputs and the declared outputs are read.
  std::shared_ptr<const Program> finish(const Graph& model, std::vector<Choice> choices);

 private:
  std::shared_ptr<Program> program_;
  ir::Graph graph_;
  DeviceBackend::Activation active_;
  Stream stream_;
  Planning planning_;
};

}  // namespace mini_infer
